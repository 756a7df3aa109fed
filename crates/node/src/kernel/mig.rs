//! The two NVML calls for which its wrapper has no safe form.
#![allow(unsafe_code)]

use nvml_wrapper::Device;

/// The ids of a MIG device's GPU instance and compute instance.
pub fn instance_ids(device: &Device) -> Option<[u32; 2]> {
    let library = device.nvml().lib();
    let [gpu, compute] = [
        &library.nvmlDeviceGetGpuInstanceId,
        &library.nvmlDeviceGetComputeInstanceId,
    ]
    .map(|function| {
        let function = function.as_ref().ok()?;
        let mut id = 0;
        // SAFETY: the handle is this library's own and outlives the call, which writes one number.
        let status = unsafe { function(device.handle(), &mut id) };
        (status == 0).then_some(id)
    });
    Some([gpu?, compute?])
}
