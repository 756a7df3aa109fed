-- Runs before the site's cli_filter.lua, and adds the functions that only such a script has. The
-- argument is JSON_KEY of cli_filter.rs.
local json_key = ...

slurm.json_cli_options = function(options) return getmetatable(options)[json_key]() end

-- What a script keeps from slurm_cli_pre_submit for slurm_cli_post_submit, by component.
local stored = {}
slurm.cli_store = function(offset, text) stored[offset] = text end
slurm.cli_retrieve = function(offset) return stored[offset] end
