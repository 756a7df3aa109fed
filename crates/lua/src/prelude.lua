-- Runs before the site's script.
local log, tell, check_time = ...

local function formatted(text, ...)
    if select("#", ...) == 0 then
        local is_format, result = pcall(string.format, text)
        return is_format and result or tostring(text)
    end
    return string.format(text, ...)
end

for name, level in pairs { info = 0, verbose = 1, debug = 2, debug2 = 3, debug3 = 4, debug4 = 5, error = -1 } do
    slurm["log_" .. name] = function(...) log(level, formatted(...)) end
end
slurm.log_user = function(...) tell(formatted(...)) end
slurm.error = function(text) log(-1, text) end
slurm.log, slurm.user_msg = log, tell

-- A script that catches errors must not catch the one that ends it.
local function passed_on(...)
    check_time()
    return ...
end
for _, place in ipairs { { _G, "pcall" }, { _G, "xpcall" }, { coroutine, "resume" } } do
    local catch = place[1][place[2]]
    place[1][place[2]] = function(...) return passed_on(catch(...)) end
end

os.exit = function() error("os.exit would end the controller", 2) end

-- Many scripts were written for Lua 5.1.
unpack, loadstring = table.unpack, load
table.getn = function(list) return #list end
