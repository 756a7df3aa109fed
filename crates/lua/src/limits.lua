-- Runs before job_submit.lua, and closes the ways around the controller's time limit. The argument
-- is a Rust function: see slurm_table.rs.
local check_time = ...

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
