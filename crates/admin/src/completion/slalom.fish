# Completion for fish, which asks slalom what can follow.

function __slalom_complete
    set -l current (commandline -ct)
    set -l lines (command slalom complete (commandline -opc) "$current" 2>/dev/null)
    set -l head (string split \t -- "$lines[1]")
    set -l rest (string sub -s (math 1 + (string length -- "$head[2]")) -- "$current")
    set -e lines[1]
    switch "$head[1]"
        case files
            set lines (__fish_complete_path "$rest")
        case folders
            set lines (__fish_complete_directories "$rest")
        case programs
            set lines (complete -C "$rest")
    end
    string join \n -- "$head[2]"$lines
end

for name in COMMAND_NAMES
    complete -c $name -f -a '(__slalom_complete)'
end
