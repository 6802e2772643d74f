-- Decides whether a Flux job is recorded, and if so loads gpuwrap.so from beside this file. See docs/flux.md.

-- A site's copy and a user's may both be on the search path.
if gpuwrap_loaded then return end
gpuwrap_loaded = true

local site = gpuwrap_site or {}
local here = debug.getinfo(1, "S").source:match("^@(.*)/") or "."

local switches = {
    ["1"] = true, on = true, yes = true, ["true"] = true,
    ["0"] = false, off = false, no = false, ["false"] = false,
}

local function warn(message)
    shell.log("gpuwrap: warning: " .. message)
end

-- For what every node would say alike.
local function warn_once(message)
    if shell.info.rank == 0 then warn(message) end
end

local function switch(name, value)
    local on = switches[tostring(value):lower()]
    if on == nil then warn_once(("ignoring %s=%s: want on or off"):format(name, tostring(value))) end
    return on
end

-- True or false if the user said so, on this job or on one that encloses it; otherwise nil.
local function users_choice(option)
    if type(option) == "table" then return true end
    if option ~= nil then return switch("-o gpuwrap", option) end
    -- The second is the enclosing job's environment, which --env cannot filter.
    local inherited = shell.getenv("GPUWRAP_FLUX") or os.getenv("GPUWRAP_FLUX")
    if inherited and inherited ~= "" then return switch("GPUWRAP_FLUX", inherited) end
end

local function has_gpus()
    for _, nodes in ipairs(shell.info.R.execution.R_lite) do
        if (nodes.children.gpu or "") ~= "" then return true end
    end
    return false
end

local function sites_choice()
    if site.default and site.default ~= "gpu" and site.default ~= "all" then
        warn_once('ignoring the site\'s gpuwrap_site.default: want "gpu" or "all"')
    end
    return site.default == "all" or site.default == "gpu" and has_gpus()
end

-- Flux reads a value as JSON where it can, so 5 arrives as a number.
local function word(value)
    if type(value) ~= "table" and value ~= "" then return tostring(value) end
end

local function directory(value)
    local path, cwd = word(value), shell.info.jobspec.attributes.system.cwd
    -- Jobs inside a batch job may start elsewhere.
    if path and cwd and path:match("^[^/]") then return cwd .. "/" .. path end
    return path
end

local function interval(value)
    return type(value) == "number" and value .. "s" or word(value)
end

local function labels(value)
    local list = { shell.getenv("GPUWRAP_LABEL") }
    if type(value) ~= "table" then list[#list + 1] = tostring(value) end
    for key, text in pairs(type(value) == "table" and value or {}) do
        if not word(text) then return nil end
        list[#list + 1] = key .. "=" .. word(text)
    end
    return table.concat(list, ",")
end

local readers = { dir = directory, spool = directory, interval = interval, run = word, quiet = word, label = labels }

-- As variables, not flags: gpuwrap only warns of a bad variable, and jobs inside this one inherit them.
local function export(options)
    for name, value in pairs(options) do
        local text = readers[name] and readers[name](value)
        if text then
            shell.setenv("GPUWRAP_" .. name:upper(), text)
        else
            warn_once(("ignoring -o gpuwrap.%s: want dir, interval, run, label.KEY, quiet or spool, with one value"):format(name))
        end
    end
end

-- The name of the task's program and its first argument, past any "env NAME=VALUE".
local function program()
    local command = shell.info.jobspec.tasks[1].command
    for i, argument in ipairs(command) do
        local name = argument:match("[^/]*$")
        if name ~= "env" and not (i > 1 and argument:match("^[%w_]+=")) then return name, command[i + 1] end
    end
end

local function pass_to_inner_jobs(choice)
    if choice == nil then return end
    shell.setenv("GPUWRAP_FLUX", choice and "on" or "off")
    if choice and shell.options.userrc == here .. "/gpuwrap.lua" then
        warn_once("jobs inside this one do not inherit -o userrc. To record them, export FLUX_SHELL_RC_PATH=" .. here)
    end
end

local function load_plugin()
    -- The last is where a release, or a checkout, has its commands.
    local search_path = table.concat({ site.bindir or "", shell.getenv("PATH") or "", here .. "/../../bin" }, ":")
    if not pcall(plugin.load, { file = here .. "/gpuwrap.so", conf = { search_path = search_path } }) then
        warn(("cannot load %s/gpuwrap.so, so the job runs unrecorded. Build it with make in contrib/flux-shell-plugin."):format(here))
    end
end

local function main()
    local option = shell.options.gpuwrap
    local choice = users_choice(option)
    if choice == nil and not site.default then return end
    if type(option) == "table" then export(option) end

    local name, argument = program()
    if name == "flux-broker" or name == "flux" and (argument == "broker" or argument == "start") then
        return pass_to_inner_jobs(choice)
    end
    -- A debugger must stop in the job itself.
    if name == "gpuwrap" or shell.options["stop-tasks-in-exec"] then return end
    if choice or choice == nil and sites_choice() then load_plugin() end
end

-- An error that reached Flux would fail the job.
local ok, problem = pcall(main)
if not ok then warn(tostring(problem) .. "; the job runs unrecorded") end
