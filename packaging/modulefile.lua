-- An Lmod modulefile. It finds the release from its own place in it, so link to it and do not copy it.
local file = require("posix").realpath(myFileName())
local root = file:match("^(.*)/share/modulefiles/[^/]+/[^/]+$")
if not root then
    LmodError(file .. " is outside its release. Link to it, or run: module use RELEASE/share/modulefiles")
end

whatis("Name: gpuwrap")
whatis("Version: " .. myModuleVersion())
whatis("Description: records what a job's GPUs do, and reports on it")
help([[
  srun gpuwrap -- python train.py    record a job
  gpureport                          report on the latest run

The manual is in ]] .. pathJoin(root, "docs"))

prepend_path("PATH", pathJoin(root, "bin"))
-- man finds share/man from PATH only while MANPATH is unset, and setting it then would hide the system's pages.
if os.getenv("MANPATH") then
    prepend_path("MANPATH", pathJoin(root, "share/man"))
end

local flux_plugin = pathJoin(root, "contrib/flux-shell-plugin")
if isFile(pathJoin(flux_plugin, "gpuwrap.so")) then
    prepend_path("FLUX_SHELL_RC_PATH", flux_plugin)
end
