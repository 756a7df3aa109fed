//! `--gpu-bind` and `--tres-bind`, as the supervisors take them.

use slalom_model::IndexSet;
use slalom_node::step::GpuBinding;

use crate::failure::Failure;

/// No node has more tasks than this.
const LIST_LIMIT: usize = 1 << 16;

pub fn parse(gpu_bind: Option<&str>, tres_bind: Option<&str>) -> Result<GpuBinding, Failure> {
    let from_tres = tres_bind.and_then(|text| text.split('+').find_map(|part| part.strip_prefix("gres/gpu:")));
    let Some(text) = gpu_bind.or(from_tres) else { return Ok(GpuBinding::Implied) };
    binding(&text.to_ascii_lowercase())
        .ok_or_else(|| Failure::error(format_args!("Invalid --gpu-bind argument: {text}")))
}

fn binding(text: &str) -> Option<GpuBinding> {
    let kind = text.strip_prefix("verbose,").unwrap_or(text);
    let hexadecimal = |text: &str| u128::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    Some(match kind.split_once(':').unwrap_or((kind, "")) {
        ("verbose", _) => GpuBinding::Implied,
        // With tasks that are not bound to cores, every GPU is as close as any other.
        ("none" | "closest", _) => GpuBinding::All,
        ("per_task", count) => GpuBinding::GpusPerTask(count.parse().ok()?),
        ("single", count) => GpuBinding::TasksPerGpu(count.parse().ok()?),
        ("map" | "map_gpu", items) => listed(items, |item| {
            let index =
                if item.starts_with("0x") { hexadecimal(item)?.try_into().ok()? } else { item.parse::<u16>().ok()? };
            Some([u32::from(index)].into_iter().collect())
        })?,
        ("mask" | "mask_gpu", items) => listed(items, |item| {
            hexadecimal(item).map(|mask| (0..u128::BITS).filter(|bit| mask >> bit & 1 == 1).collect())
        })?,
        _ => return None,
    })
}

/// An item may be followed by `*COUNT`.
fn listed(items: &str, devices: impl Fn(&str) -> Option<IndexSet>) -> Option<GpuBinding> {
    let mut lists = Vec::new();
    for item in items.split(',') {
        let (item, count) = item.split_once('*').unwrap_or((item, "1"));
        lists.extend(std::iter::repeat_n(devices(item)?, count.parse().ok()?).take(LIST_LIMIT - lists.len()));
    }
    Some(GpuBinding::Listed(lists))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_and_masks_become_lists() {
        let lists = |sets: &[&str]| GpuBinding::Listed(sets.iter().map(|set| set.parse().unwrap()).collect());
        assert_eq!(parse(Some("map_gpu:1*2,0x0"), None).unwrap(), lists(&["1", "1", "0"]));
        assert_eq!(parse(None, Some("gres/nic:none+gres/gpu:verbose,mask:0x5,2")).unwrap(), lists(&["0,2", "1"]));
        assert!(parse(Some("map_gpu:"), None).is_err());
    }
}
