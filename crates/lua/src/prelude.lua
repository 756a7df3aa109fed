-- Runs before a site's script. It adds the logging functions to the `slurm` table, and what older
-- versions of Lua had. The two arguments are Rust functions: see slurm_table.rs.
local log, tell_user = ...

-- Lua 5.1 drops the fraction of a number that is formatted with %d, and scripts rely on that: to
-- Lua 5.4 it is an error, as is a number as large as slurm.NO_VAL64.
local strict_format = string.format
string.format = function(pattern, ...)
    local arguments, position = table.pack(...), 0
    local function loosen(flags, conversion)
        if conversion == "%" then return nil end
        position = position + 1
        local number = arguments[position]
        if math.type(number) == "float" and conversion:match("[diu]") and not math.tointeger(number) then
            arguments[position] = math.modf(number)
            return "%" .. flags:gsub("%..*", "") .. ".0f"
        end
    end
    local loose_pattern = string.gsub(pattern, "%%([-+ #%d.]*)(.)", loosen)
    local is_valid, text = pcall(strict_format, loose_pattern, table.unpack(arguments, 1, arguments.n))
    if not is_valid then error(text, 2) end
    return text
end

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

-- Many scripts were written for Lua 5.1, which had these.
unpack = table.unpack
loadstring = load
table.getn = function(list) return #list end
math.pow = function(base, power) return base ^ power end
math.mod = math.fmod
string.gfind = string.gmatch
