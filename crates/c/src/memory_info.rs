//! `OrtMemoryInfo`: which device some memory is on.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use ort_sys::OrtDeviceMemoryType::{OrtDeviceMemoryType_DEFAULT, OrtDeviceMemoryType_HOST_ACCESSIBLE};
use ort_sys::OrtMemoryInfoDeviceType::{OrtMemoryInfoDeviceType_CPU, OrtMemoryInfoDeviceType_GPU};

use crate::abi::{Code, New, Out, OutCode};
use crate::status::{Result, status};

/// Its numbers are those of the header's enums.
#[derive(Clone, PartialEq)]
pub struct MemoryInfo {
    name: Cow<'static, CStr>,
    allocator_type: i32,
    id: i32,
    memory_type: i32,
    device_type: i32,
    vendor: u32,
    is_host_accessible: bool,
}

handle!(MemoryInfo, OrtMemoryInfo);

pub static CPU: MemoryInfo = MemoryInfo::of_cpu(Code(0), Code(0));

impl MemoryInfo {
    const fn of_cpu(Code(allocator_type): Code, Code(memory_type): Code) -> Self {
        let (name, device_type) = (Cow::Borrowed(c"Cpu"), OrtMemoryInfoDeviceType_CPU as i32);
        Self { name, allocator_type, id: 0, memory_type, device_type, vendor: 0, is_host_accessible: false }
    }

    /// Any device can be described, but only the processor's memory can be used.
    pub fn check_usable(&self) -> Result<()> {
        match self.device_type == CPU.device_type || self.is_host_accessible {
            true => Ok(()),
            false => Err(status!(
                INVALID_ARGUMENT,
                "sardonyx runs on the CPU, and cannot use memory of {:?}",
                self.name
            )),
        }
    }
}

fn create(name: &CStr, allocator_type: Code, id: i32, memory_type: Code, out: New<MemoryInfo>) {
    let device = if name == c"Cpu" { OrtMemoryInfoDeviceType_CPU } else { OrtMemoryInfoDeviceType_GPU };
    out.give(MemoryInfo {
        name: name.to_owned().into(),
        id,
        device_type: device as i32,
        is_host_accessible: name.to_bytes().ends_with(b"Pinned"),
        ..MemoryInfo::of_cpu(allocator_type, memory_type)
    });
}

#[expect(clippy::too_many_arguments, reason = "the header has them")]
fn create_for_device(
    name: &CStr,
    Code(device_type): Code,
    vendor: u32,
    id: i32,
    Code(access): Code,
    _alignment: usize,
    allocator_type: Code,
    out: New<MemoryInfo>,
) {
    let (name, is_host_accessible) =
        (name.to_owned().into(), access == OrtDeviceMemoryType_HOST_ACCESSIBLE as i32);
    out.give(MemoryInfo {
        name,
        id,
        device_type,
        vendor,
        is_host_accessible,
        ..MemoryInfo::of_cpu(allocator_type, Code(0))
    });
}

exports![
    CreateMemoryInfo = create,
    CreateMemoryInfo_V2 = create_for_device,
    CreateCpuMemoryInfo = |allocator_type: Code, memory_type: Code, out: New<MemoryInfo>| out
        .give(MemoryInfo::of_cpu(allocator_type, memory_type)),
    CompareMemoryInfo = |a: &MemoryInfo, b: &MemoryInfo, out: Out<i32>| out.set(if a == b { 0 } else { -1 }),
    MemoryInfoGetName = |info: &MemoryInfo, out: Out<*const c_char>| out.set(info.name.as_ptr()),
    MemoryInfoGetId = |info: &MemoryInfo, out: Out<i32>| out.set(info.id),
    MemoryInfoGetMemType = |info: &MemoryInfo, out: OutCode| out.set(info.memory_type),
    MemoryInfoGetType = |info: &MemoryInfo, out: OutCode| out.set(info.allocator_type),
    MemoryInfoGetDeviceType = |info: &MemoryInfo, out: OutCode| out.set(info.device_type),
    MemoryInfoGetVendorId = |info: &MemoryInfo| info.vendor,
    MemoryInfoGetDeviceMemType = |info: &MemoryInfo| match info.is_host_accessible {
        true => OrtDeviceMemoryType_HOST_ACCESSIBLE,
        false => OrtDeviceMemoryType_DEFAULT,
    },
    ReleaseMemoryInfo = drop::<Option<Box<MemoryInfo>>>,
];
