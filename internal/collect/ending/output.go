package ending

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// TailBytes is how much of the end of a job's output is read.
	TailBytes = 256 << 10
	// reportPrefix begins a wrapper's last line.
	reportPrefix = "gpuwrap: report: "

	maxLineBytes      = 4 << 10
	maxExceptionWidth = 300
	maxLogged         = 32
	// A program that wrote more lines than this after an exception had caught it.
	maxLinesAfter, maxLinesAfterLastWords = 200, 2

	unranked        = -1
	localhost       = "localhost"
	tracebackHeader = "Traceback (most recent call last):"
)

// pattern compiles on first use, since every wrapper links this and few need it.
func pattern(expression string) func(line string) []string {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	return func(line string) []string { return compiled().FindStringSubmatch(line) }
}

var (
	// srun --label, mpirun --tag-output and torchrun --tee put their own labels first.
	matchLabel      = pattern(`^(?: *\d+: )?(?:\[\d+,\d+\]<stderr>: ?)?(?:\[default\d+\]:)?`)
	matchRank       = pattern(`\[rank(\d{1,7})\]: ?(.*)`)
	matchAnyName    = pattern(`^[A-Za-z_][\w.<>]*(?::|$)`)
	matchErrorName  = pattern(`^[A-Za-z_][\w.]*(?:Error|Exception): \S`)
	matchWhat       = pattern(`^\s+what\(\):\s+(\S.*)`)
	matchLauncher   = pattern(`^[\w.]*(?:ChildFailedError|CalledProcessError|SignalException)\b`)
	matchTorchrun   = pattern(`^  (host|rank|exitcode) +: (\S+)(?: \(pid: (\d+)\))?`)
	matchSrunSignal = pattern(`^srun: error: ([^:\s]+): task (\d{1,7}): (.*)`)
	matchOOMKill    = pattern(`Detected \d+ oom[-_]kill event`)
	colours         = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]") })
)

// output is what the end of a job's stderr tells.
type output struct {
	exceptions []exception
	// reported are the workers that torchrun says failed, and tasks those that srun says did.
	reported, tasks []record.Exit
	lines           int
	outOfMemory     bool // by Slurm's word

	tracebacks map[int]tracebackState // by rank
	tables     int                    // of torchrun's, since srun last named a task
	entry      record.Exit            // of torchrun's, while it is being read
}

type exception struct {
	rank, line int
	text       string
	traced     bool
}

type tracebackState int

const (
	outside tracebackState = iota
	inside
	ignored // Python prints, and goes on from, an exception in a destructor
)

func parseOutput(tail string) *output {
	o := &output{tracebacks: map[int]tracebackState{}}
	for line := range strings.Lines(tail) {
		line = strings.TrimRight(line, " \r\n")
		line = line[strings.LastIndexByte(line, '\r')+1:] // after a progress bar
		line = colours().ReplaceAllString(line[:min(len(line), maxLineBytes)], "")
		line = line[len(matchLabel(line)[0]):]
		switch {
		case strings.HasPrefix(line, "slurmstepd"), strings.Contains(line, "error: Detected "):
			o.outOfMemory = o.outOfMemory || matchOOMKill(line) != nil
		case strings.HasPrefix(line, "srun: "):
			o.readSrun(line)
		case line != "" && !strings.HasPrefix(line, "gpuwrap: "):
			o.lines++
			o.readTorchrun(line)
			o.readException(line)
		}
	}
	return o
}

func (o *output) readException(line string) {
	rank := unranked
	if found := matchRank(line); found != nil {
		rank, _ = strconv.Atoi(found[1])
		line = found[2]
	}
	state, what := o.tracebacks[rank], matchWhat(line)
	switch {
	case what != nil:
		o.exceptions = append(o.exceptions, exception{rank, o.lines, what[1], true})
	case strings.HasPrefix(line, "Exception ignored "):
		o.tracebacks[rank] = ignored
	case strings.HasSuffix(line, tracebackHeader) && !strings.Contains(line, "traceback : "):
		o.tracebacks[rank] = max(state, inside)
	case state != outside && matchAnyName(line) != nil, matchErrorName(line) != nil:
		o.tracebacks[rank] = outside
		if state != ignored && matchLauncher(line) == nil {
			o.exceptions = append(o.exceptions, exception{rank, o.lines, line, state == inside})
		}
	}
}

// readTorchrun reads the table of failures that torchrun prints last, in which the first failure comes last.
func (o *output) readTorchrun(line string) {
	if strings.HasPrefix(line, "Root Cause (first") {
		o.tables++
	}
	found := matchTorchrun(line)
	if found == nil {
		return
	}
	number, err := strconv.Atoi(found[2])
	switch {
	case found[1] == "host":
		o.entry = record.Exit{Rank: unranked}
		o.entry.Node, _, _ = strings.Cut(text.Truncate(text.Printable(found[2]), 64), ".")
	case err != nil:
	case found[1] == "rank":
		o.entry.Rank = number
	case o.entry.Rank >= 0 && o.entry.Node != "" && number > -128 && number < 256:
		o.entry.PID, _ = strconv.Atoi(found[3])
		o.entry.ExitCode = new(number)
		if number < 0 {
			o.entry.ExitCode, o.entry.Signal = new(128-number), -number
		}
		o.reported = slices.Insert(o.reported, 0, o.entry)
	}
}

// readSrun reads "srun: error: n2: task 1: Segmentation fault".
func (o *output) readSrun(line string) {
	found := matchSrunSignal(line)
	if found == nil {
		return
	}
	task := record.Exit{Node: text.Truncate(text.Printable(found[1]), 64)}
	task.Rank, _ = strconv.Atoi(found[2])
	how := strings.ToLower(strings.TrimSuffix(found[3], " (core dumped)"))
	if code, err := strconv.ParseUint(strings.TrimPrefix(how, "exited with exit code "), 10, 8); err == nil {
		task.ExitCode = new(int(code))
	}
	how = strings.Replace(how, "out of memory", syscall.SIGKILL.String(), 1)
	for signal := syscall.SIGHUP; signal <= syscall.SIGSYS; signal++ {
		if how == signal.String() {
			task.ExitCode, task.Signal = new(128+int(signal)), int(signal)
		}
	}
	o.tasks = append(o.tasks, task)
	// torchrun asks the resolver for its node's name. The task that ends next is the one that printed the table.
	node := ""
	if o.tables == 1 {
		node = task.Node
	}
	for i, worker := range o.reported {
		if worker.Node == localhost {
			o.reported[i].Node = node
		}
	}
	o.tables = 0
}

// lastException prefers one with a traceback, as its message may have more lines that look like one.
// Several ranks may write with no label, so it also prefers one that does not merely blame a peer.
func (o *output) lastException(rank, linesAfter int) string {
	var best exception
	weight := func(e exception) (w int) {
		if rank == unranked && !failure.BlamesPeer(e.text) {
			w += 2
		}
		if e.traced {
			w++
		}
		return w
	}
	for _, e := range o.exceptions {
		if e.rank == rank && o.lines-e.line <= linesAfter && (best.text == "" || weight(e) >= weight(best)) {
			best = e
		}
	}
	return safeLine(best.text)
}

// safeLine masks before it cuts, since a part of a secret may not be recognised.
func safeLine(line string) string {
	line = strings.ToValidUTF8(line[:min(len(line), maxLineBytes)], "\uFFFD")
	return text.Truncate(text.Printable(record.MaskText(line)), maxExceptionWidth)
}

// addTo takes the end's status to say how near the end an exception must be to have caused it.
func (o *output) addTo(end *record.End) {
	logged := slices.Clone(o.reported)
	linesAfter := maxLinesAfterLastWords
	switch {
	case len(logged)+len(o.tasks)+len(end.Workers) > 0:
		linesAfter = o.lines
	case end.ExitCode != nil && (*end.ExitCode == 1 || *end.ExitCode == 128+int(syscall.SIGABRT)):
		linesAfter = maxLinesAfter
	}
	end.Exception = o.lastException(unranked, linesAfter)
	for _, e := range o.exceptions {
		known := slices.ContainsFunc(logged, func(exit record.Exit) bool { return exit.Rank == e.rank })
		if e.rank != unranked && !known && o.lines-e.line <= linesAfter {
			logged = append(logged, record.Exit{Rank: e.rank})
		}
	}
	for i := range logged {
		logged[i].Exception = o.lastException(logged[i].Rank, linesAfter)
	}
	// Those that say more than that a peer has gone are the ones to keep.
	follows := func(e record.Exit) int {
		if failure.BlamesPeer(e.Exception) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(logged, func(a, b record.Exit) int { return cmp.Compare(follows(a), follows(b)) })
	end.Logged = logged[:min(len(logged), maxLogged)]
}

// AddOutput takes in the end of a whole job's stderr, for a hook, which sees none of its processes.
func AddOutput(end *record.End, tail string) {
	o := parseOutput(tail)
	o.addTo(end)
	if len(o.reported) == 0 { // or else the tasks are launchers, and not ranks
		end.Logged = slices.Concat(o.tasks[:min(len(o.tasks), maxLogged)], end.Logged)
	}
	if o.outOfMemory && end.Reason == "" {
		end.Reason, end.Inferred = record.EndOutOfMemory, !wasKilled(end.ExitCode, end.Logged)
	}
}

// wasKilled reports whether a job, or one of its processes, died of KILL.
func wasKilled(status *int, processes []record.Exit) bool {
	return status != nil && *status == 128+int(syscall.SIGKILL) ||
		slices.ContainsFunc(processes, func(e record.Exit) bool { return wasKilled(e.ExitCode, nil) })
}

// sinceLastWrapper leaves out what an earlier command wrote to the same file.
func sinceLastWrapper(tail string) string {
	return tail[max(0, strings.LastIndex(tail, reportPrefix)):]
}

// SlurmNotice reads the last line such as "*** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***".
// subject is "JOB 7" or "STEP 7.0".
func SlurmNotice(tail, subject string) (reason string) {
	at := strings.LastIndex(tail, "*** "+subject+" ON ")
	if at < 0 {
		return ""
	}
	line, _, _ := strings.Cut(tail[at:], "\n")
	_, why, given := strings.Cut(line, " DUE TO ")
	for words, reason := range map[string]string{
		"TIME LIMIT": record.EndTimeLimit, "PREEMPTION": record.EndPreempted, "JOB REQUEUE": record.EndRequeued,
		"NODE FAILURE": record.EndNodeFailure,
	} {
		if strings.HasPrefix(why, words) {
			return reason
		}
	}
	if !given && strings.Contains(line, " CANCELLED AT ") && !strings.Contains(line, "TASK FAILURE") {
		return record.EndCancelled
	}
	return ""
}
