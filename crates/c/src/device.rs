//! Execution providers and their devices. There is one of each: the CPU.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use ort_sys::OrtHardwareDeviceType::OrtHardwareDeviceType_CPU;
use ort_sys::{OrtEpDevice, OrtHardwareDevice};

use crate::abi::{Array, ArrayMut, Code, Handle, Out, Raw};
use crate::environment::Environment;
use crate::options::Options;
use crate::pairs::Pairs;
use crate::status::{Result, status};
use crate::{allocator, memory_info};

pub const PROVIDER: &CStr = c"CPUExecutionProvider";

#[derive(Default)]
pub struct Hardware {
    metadata: Pairs,
}

#[derive(Default)]
pub struct Device(Hardware);

handle!(Hardware, OrtHardwareDevice);
handle!(Device, OrtEpDevice);

pub static CPU: LazyLock<Device> = LazyLock::new(Device::default);

fn devices(_: &Environment, all: Out<*const *const OrtEpDevice>, count: Out<usize>) {
    static ALL: LazyLock<[&Device; 1]> = LazyLock::new(|| [&CPU]);
    all.set(ALL.as_ptr().cast());
    count.set(ALL.len());
}

fn providers(names: Out<*mut *mut c_char>, count: Out<i32>) -> Result<()> {
    names.set(allocator::default().array(&[PROVIDER.as_ptr().cast_mut()])?);
    count.set(1);
    Ok(())
}

fn release_providers(Raw(names): Raw<*mut *mut c_char>, _count: i32) {
    // SAFETY: the list is from `providers`.
    unsafe { allocator::default().free(names.cast()) }
}

type Texts = Array<*const c_char>;

fn append_provider(_: &Options, name: &str, _: Texts, _: Texts, _: usize) -> Result<()> {
    match name {
        "CPU" | "CPUExecutionProvider" => Ok(()),
        _ => {
            Err(status!(INVALID_ARGUMENT, "sardonyx runs on the CPU, and has no execution provider {name:?}"))
        }
    }
}

exports![
    GetAvailableProviders = providers,
    ReleaseAvailableProviders = release_providers,
    SessionOptionsAppendExecutionProvider = append_provider,
    SessionOptionsAppendExecutionProvider_V2 = |_: &Options,
                                                _: &Environment,
                                                _: Array<*const OrtEpDevice>,
                                                _: usize,
                                                _: Texts,
                                                _: Texts,
                                                _: usize| (),
    SessionOptionsSetEpSelectionPolicy = |_: &Options, _: Code| (),
    GetEpDevices = devices,
    EpDevice_EpName = |_: &Device| PROVIDER.as_ptr(),
    EpDevice_EpVendor = |_: &Device| c"sardonyx".as_ptr(),
    EpDevice_EpMetadata = |device: &Device| device.0.metadata.lend(),
    EpDevice_EpOptions = |device: &Device| device.0.metadata.lend(),
    EpDevice_Device = |device: &Device| device.0.lend(),
    EpDevice_MemoryInfo = |_: &Device, _: Code| memory_info::CPU.lend(),
    GetNumHardwareDevices = |_: &Environment, count: Out<usize>| count.set(1),
    GetHardwareDevices = |_: &Environment, all: ArrayMut<*const OrtHardwareDevice>, room: usize| all
        .fill(room, [CPU.0.lend()].into_iter()),
    HardwareDevice_Type = |_: &Hardware| OrtHardwareDeviceType_CPU,
    HardwareDevice_VendorId = |_: &Hardware| 0,
    HardwareDevice_Vendor = |_: &Hardware| c"".as_ptr(),
    HardwareDevice_DeviceId = |_: &Hardware| 0,
    HardwareDevice_Metadata = |hardware: &Hardware| hardware.metadata.lend(),
];
