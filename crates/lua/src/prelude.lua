-- Runs before the site's script. It completes the `slurm` table, and closes the ways around the
-- time limit. The three arguments are Rust functions: see slurm_table.rs.
local log, tell_user, check_time = ...

-- Like string.format, but a text alone that is no valid format, such as "100%", stays as it is.
local function format(text, ...)
    if select("#", ...) == 0 then
        local is_format, result = pcall(string.format, text)
        return is_format and result or tostring(text)
    end
    return string.format(text, ...)
end

local log_levels = { error = -1, info = 0, verbose = 1, debug = 2, debug2 = 3, debug3 = 4, debug4 = 5 }
for name, level in pairs(log_levels) do
    slurm["log_" .. name] = function(...) log(level, format(...)) end
end
slurm.log_user = function(...) tell_user(format(...)) end
slurm.error = function(text) log(log_levels.error, text) end
slurm.log = log
slurm.user_msg = tell_user

-- The time limit is raised as an error, which a script could catch. So each function that catches
-- errors checks the time again before it returns.
local function after_time_check(...)
    check_time()
    return ...
end
local function with_time_check(catching_function)
    return function(...) return after_time_check(catching_function(...)) end
end
pcall = with_time_check(pcall)
xpcall = with_time_check(xpcall)
coroutine.resume = with_time_check(coroutine.resume)

os.exit = function() error("os.exit would end the controller", 2) end

-- Many scripts were written for Lua 5.1, which had these.
unpack = table.unpack
loadstring = load
table.getn = function(list) return #list end
