//! `scontrol show config`.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_protocol::calls;
use slalom_render::page::Page;
use slalom_render::time::Clock;

use super::{Style, load_error};
use crate::scontrol::ControllerStatus;

/// With a name, it shows only the keys that begin with it. Without one, the controllers follow.
pub fn show(name: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let client = connect::client()?;
    let clock = Clock::read();
    let settings = client
        .call(calls::settings())
        .map_err(|refusal| load_error("slurm_load_ctl_conf", &refusal))?;

    let mut page = Page::default();
    let now = clock.show(clock.now);
    page.push(format!("Configuration data as of {now}\n"));
    let prefix = name.unwrap_or_default().to_lowercase();
    for (key, value) in &settings {
        if key.to_lowercase().starts_with(&prefix) {
            page.push(format!("{key:23} = {}\n", output::printable(value)));
        }
    }
    if name.is_none() {
        let pong = client.call(calls::ping()).ok();
        page.push("\n");
        for controller in ControllerStatus::of(client.contact(), pong.as_ref()) {
            page.push(format!("{controller}\n"));
        }
    }
    Ok(0)
}
