//! The two questions to NVML for which its wrapper has no safe form.
#![allow(unsafe_code)]

use nvml_wrapper::Device;

/// The ids of a MIG device's GPU instance and compute instance.
pub fn instance_ids(device: &Device) -> Option<[u32; 2]> {
    let library = device.nvml().lib();
    let [gpu, compute] = [
        &library.nvmlDeviceGetGpuInstanceId,
        &library.nvmlDeviceGetComputeInstanceId,
    ]
    .map(|ask| {
        let (ask, mut id) = (ask.as_ref().ok()?, 0);
        // SAFETY: the handle is this library's own and outlives the call, which writes one number.
        (unsafe { ask(device.handle(), &mut id) } == 0).then_some(id)
    });
    Some([gpu?, compute?])
}
