//! The routes under /util, which expand and fold host lists as `scontrol show` does.

use slalom_model::hostlist;

use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Text, Words};
use crate::slurmrestd::fields::values::words;
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

pub const EXPAND_BODY: &[Field] = &[field("hostlist", Text)];
pub const FOLD_BODY: &[Field] = &[field("hostnames", Words)];

pub fn expand(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let list = request.body["hostlist"].as_str().unwrap_or_default();
    let names = hostlist::expand(list).map_err(|cause| ApiError::unusable("hostlist", cause))?;
    Ok(ReplyBody::streamed_list("hostnames", move |write_item| {
        for name in names {
            write_item(name.into())?;
        }
        Ok(())
    }))
}

pub fn fold(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let list = words(&request.body["hostnames"]).join(",");
    let names = hostlist::expand(&list).map_err(|cause| ApiError::unusable("hostnames", cause))?;
    Ok(ReplyBody::of("hostlist", hostlist::fold(names)))
}
