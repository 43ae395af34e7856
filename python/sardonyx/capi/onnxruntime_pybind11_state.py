"""onnxruntime's names for the errors of sardonyx, so that its `except` clauses go on working."""

from sardonyx import errors

Fail = EngineError = EPFail = RuntimeException = errors.Error
InvalidArgument = errors.InputError
InvalidGraph = errors.InvalidModelError
InvalidProtobuf = errors.FormatError
NoSuchFile = errors.FileError
NotImplemented = errors.UnsupportedError
