//! The JSON form of a verification report. It is not derived, because it includes verdicts and messages.

use sardonyx_tensor::Error;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Difference, Mismatch, ModelReport, Report, SetReport};

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (passed, failed) = self.counts();
        json!({ "passed": passed, "failed": failed, "models": self.models }).serialize(serializer)
    }
}

impl Serialize for ModelReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (path, error) = (self.path.to_string_lossy(), self.error.as_ref().map(Error::to_string));
        json!({ "path": path, "passed": self.passed(), "error": error, "warnings": self.warnings, "sets": self.sets })
            .serialize(serializer)
    }
}

impl Serialize for SetReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self { name, mismatches, notes, .. }, error) = (self, self.error.as_ref().map(Error::to_string));
        json!({ "name": name, "passed": self.passed(), "error": error, "mismatches": mismatches, "notes": notes })
            .serialize(serializer)
    }
}

impl Serialize for Mismatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut report = json!({ "output": self.output, "message": self.to_string() });
        if let Difference::Elements { count, total, worst, got, expected, gap, allowed } = &self.difference {
            let element = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            report["differing"] = json!(count);
            report["elements"] = json!(total);
            report["worst"] = json!({
                "index": worst, "got": element(got), "expected": element(expected), "gap": gap, "allowed": allowed,
            });
        }
        report.serialize(serializer)
    }
}
