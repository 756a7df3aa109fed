//! The calls of sacctmgr, sshare, sprio and sreport.

use slalom_model::accounting::{Directory, Edit};
use slalom_model::{Refusal, Shared};
use slalom_protocol::{
    About, AccountingReply, AccountingRequest, Reply, Request, ShareListing, unexpected_reply,
};

use crate::Client;

impl Client {
    pub fn accounting(&self, request: AccountingRequest) -> Result<AccountingReply, Refusal> {
        match self.call(Request::Accounting(Box::new(request)))? {
            Reply::Accounting(reply) => Ok(*reply),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn directory(&self) -> Result<(Shared<Directory>, About), Refusal> {
        match self.accounting(AccountingRequest::Directory)? {
            AccountingReply::Directory(directory, about) => Ok((directory, about)),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn shares(
        &self,
        accounts: Vec<String>,
        users: Vec<String>,
    ) -> Result<ShareListing, Refusal> {
        match self.accounting(AccountingRequest::Shares { accounts, users })? {
            AccountingReply::Shares(listing) => Ok(listing),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn edit_directory(&self, edits: Vec<Edit>, is_trial: bool) -> Result<(), Refusal> {
        self.call(Request::Accounting(Box::new(AccountingRequest::Edit {
            edits,
            is_trial,
        })))
        .map(drop)
    }
}
