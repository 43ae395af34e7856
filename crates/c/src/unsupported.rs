//! The functions that only say that they are not implemented: those for other providers, sparse tensors, adapters,
//! graphs and threads of the caller's.
//!
//! The others that no module exports return no status. Of those, ort-sys has ones that do nothing, or give null.

use crate::abi::Refuse;

macro_rules! refuse {
    ($($name:ident)*) => {
        pub fn export(api: &mut ort_sys::OrtApi) {
            $(api.$name.refuse(named!($name));)*
        }
    };
}

refuse! {
    CopyTensors CreateCANNProviderOptions CreateCUDAProviderOptions CreateDnnlProviderOptions
    CreateExternalInitializerInfo CreateLoraAdapter CreateLoraAdapterFromArray CreateOp CreateOpAttr
    CreateOpaqueValue CreateROCMProviderOptions CreateSharedAllocator CreateSparseTensorAsOrtValue
    CreateSparseTensorWithValuesAsOrtValue CreateSyncStreamForEpDevice CreateTensorRTProviderOptions
    DeviceEpIncompatibilityDetails_GetErrorCode DeviceEpIncompatibilityDetails_GetNotes
    DeviceEpIncompatibilityDetails_GetReasonsBitmask EpAssignedNode_GetDomain
    EpAssignedNode_GetName EpAssignedNode_GetOperatorType EpAssignedSubgraph_GetEpName
    EpAssignedSubgraph_GetNodes FillSparseTensorBlockSparse FillSparseTensorCoo FillSparseTensorCsr
    GetCANNProviderOptionsAsString GetCUDAProviderOptionsAsString GetCUDAProviderOptionsByName
    GetCompatibilityInfoFromModel GetCompatibilityInfoFromModelBytes GetCurrentGpuDeviceId
    GetDnnlProviderOptionsAsString GetExecutionProviderApi GetHardwareDeviceEpIncompatibilityDetails
    GetModelCompatibilityForEpDevices GetOpaqueValue GetROCMProviderOptionsAsString GetSparseTensorFormat
    GetSparseTensorIndices GetSparseTensorIndicesTypeShape GetSparseTensorValues
    GetSparseTensorValuesTypeAndShape GetTensorRTProviderOptionsAsString GetTensorRTProviderOptionsByName
    GetValueInfoName GetValueInfoTypeInfo Graph_GetGraphView Graph_GetInitializers Graph_GetInputs
    Graph_GetModelMetadata Graph_GetModelPath Graph_GetName Graph_GetNodes Graph_GetNumInitializers
    Graph_GetNumInputs Graph_GetNumNodes Graph_GetNumOperatorSets Graph_GetNumOutputs Graph_GetOnnxIRVersion
    Graph_GetOperatorSets Graph_GetOutputs Graph_GetParentNode InvokeOp KernelContext_GetResource
    Node_GetAttributeByName Node_GetAttributes Node_GetDomain Node_GetEpName Node_GetGraph Node_GetId
    Node_GetImplicitInputs Node_GetInputs Node_GetName Node_GetNumAttributes Node_GetNumImplicitInputs
    Node_GetNumInputs Node_GetNumOutputs Node_GetNumSubgraphs Node_GetOperatorType Node_GetOutputs
    Node_GetSinceVersion Node_GetSubgraphs OpAttr_GetName OpAttr_GetTensorAttributeAsOrtValue OpAttr_GetType
    ReadOpAttr RegisterExecutionProviderLibrary ReleaseSharedAllocator RunOptionsAddActiveLoraAdapter
    RunOptionsEnableProfiling SessionOptionsAppendExecutionProvider_CANN
    SessionOptionsAppendExecutionProvider_CUDA SessionOptionsAppendExecutionProvider_CUDA_V2
    SessionOptionsAppendExecutionProvider_Dnnl SessionOptionsAppendExecutionProvider_MIGraphX
    SessionOptionsAppendExecutionProvider_OpenVINO SessionOptionsAppendExecutionProvider_OpenVINO_V2
    SessionOptionsAppendExecutionProvider_ROCM SessionOptionsAppendExecutionProvider_TensorRT
    SessionOptionsAppendExecutionProvider_TensorRT_V2 SessionOptionsAppendExecutionProvider_VitisAI
    SessionOptionsSetCustomCreateThreadFn SessionOptionsSetCustomJoinThreadFn
    SessionOptionsSetCustomThreadCreationOptions SessionOptionsSetEpContextDataReadFunc
    SessionOptionsSetEpSelectionPolicyDelegate SessionOptionsSetWeightlessSourceModelBuffer
    SessionReleaseCapturedGraph Session_GetEpGraphAssignmentInfo SetCurrentGpuDeviceId
    SetGlobalCustomCreateThreadFn SetGlobalCustomJoinThreadFn SetGlobalCustomThreadCreationOptions
    SetGlobalDenormalAsZero SetPerSessionThreadPoolCallbacks ShapeInferContext_GetAttribute
    ShapeInferContext_GetInputCount ShapeInferContext_GetInputTypeShape ShapeInferContext_SetOutputTypeShape
    UnregisterExecutionProviderLibrary UpdateCANNProviderOptions UpdateCUDAProviderOptions
    UpdateCUDAProviderOptionsWithValue UpdateDnnlProviderOptions UpdateROCMProviderOptions
    UpdateTensorRTProviderOptions UpdateTensorRTProviderOptionsWithValue UseBlockSparseIndices UseCooIndices
    UseCsrIndices ValueInfo_GetExternalInitializerInfo ValueInfo_GetInitializerValue
    ValueInfo_GetValueConsumers ValueInfo_GetValueNumConsumers ValueInfo_GetValueProducer
    ValueInfo_IsConstantInitializer ValueInfo_IsFromOuterScope ValueInfo_IsGraphOutput
    ValueInfo_IsOptionalGraphInput ValueInfo_IsRequiredGraphInput
}
