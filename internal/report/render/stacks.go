package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

// Without --all, text has so many groups of each role, library frames of a stack, and threads of a process.
const shownGroups, shownLibraryFrames, shownThreads, shownNCCLRanks = 8, 3, 4, 8

// stackRow is a process in CSV.
type stackRow struct {
	RunID string `json:"run_id"`
	Group int    `json:"group"`
	Odd   bool   `json:"odd"`
	report.ProcessStack
}

// Stacks prints where a run's processes were.
func Stacks(out Output, stacks *report.Stacks) error {
	asTable := func() table.Table {
		var rows []stackRow
		for i, group := range stacks.Groups {
			for _, process := range group.Processes {
				rows = append(rows, stackRow{stacks.RunID, i + 1, group.Odd, process})
			}
		}
		return table.Of(rows)
	}
	return write(out, stacks, asTable, func(p *page) { p.stacks(stacks) })
}

func (p *page) stacks(s *report.Stacks) {
	p.line(cell{s.RunID, bold}, say(string(s.State)))
	switch {
	case s.Capture != nil:
		p.capture(s)
	case s.Unasked:
		p.paragraph("", plain, "This run has no stacks. Only a job that is started with gpuwrap -- has them.")
	default:
		p.paragraph("", plain, "This run has no stacks. A job in Python is sampled as it runs, "+
			"and any job is captured when it stalls.")
	}
	if s.State == record.Running && !s.Unasked && (s.Capture == nil || s.Capture.Reason != record.CaptureRequest) {
		p.blank()
		p.line(cell{"For this moment: " + text.ShellJoin("gpureport", "stacks", s.RunID, "--now"), dim})
	}
}

func (p *page) capture(s *report.Stacks) {
	why := map[record.CaptureReason]string{
		record.CaptureSample: "the last samples", record.CaptureGuard: "before the guard's signal",
		record.CaptureRequest: "on request",
		record.CaptureStall:   "after " + text.Known(s.Capture.WaitedS, text.Duration) + " of waiting",
	}
	p.line(say(text.Moment(s.Capture.At.UTC())), say(text.Duration(s.OffsetS)+" into the run"),
		say(why[s.Capture.Reason]))
	p.blank()
	if s.Summary != "" {
		p.paragraph("", plain, s.Summary+".")
	}
	if len(s.MissingRanks) > 0 {
		p.paragraph("", plain, "No stack came from rank "+text.Ranges(s.MissingRanks)+".")
	}
	if s.NCCL != nil {
		p.paragraph("", plain, report.DescribeNCCL(s.NCCL, p.unlessAll(shownNCCLRanks)))
	}
	for _, role := range []record.ProcessRole{record.RoleWorker, record.RoleHelper, record.RoleLauncher} {
		p.stackGroups(role, slices.DeleteFunc(slices.Clone(s.Groups), func(g report.StackGroup) bool {
			return g.Role != role
		}))
	}
	p.places(s)
}

func (p *page) unlessAll(usual int) int {
	if p.All {
		return 1 << 30
	}
	return usual
}

// stackGroups always shows the last, which is the largest.
func (p *page) stackGroups(role record.ProcessRole, groups []report.StackGroup) {
	brief := role != record.RoleWorker && !p.All
	if brief && len(groups) > 0 {
		p.heading(strings.ToUpper(string(role[:1])) + string(role[1:]) + "s")
	}
	for i := range groups {
		g := &groups[i]
		switch {
		case i >= p.unlessAll(shownGroups) && i < len(groups)-1:
		case brief:
			p.paragraph("  ", plain, g.Who()+": "+g.Where())
		default:
			p.stackGroup(g, p.All || g.Odd || len(groups) == 1)
		}
	}
	if hidden := len(groups) - 1 - p.unlessAll(shownGroups); hidden > 0 {
		p.line(cell{"… and " + text.Plural(hidden, "more group") + " (--all shows them)", dim})
	}
}

// stackGroup shows its first process.
func (p *page) stackGroup(g *report.StackGroup, withThreads bool) {
	first, title := &g.Processes[0], cell{g.Who(), bold}
	if g.Odd {
		title.tone = yellow
	}
	details := []cell{
		title, say(fmt.Sprintf("%s %d on %s", first.Process, first.PID, first.Node)), say(first.Activity()),
	}
	if g.Role != record.RoleWorker {
		details = append(details, cell{string(g.Role), dim})
	}
	p.blank()
	p.line(details...)
	if first.Problem != nil {
		p.paragraph("  ", plain, "No Python frames: "+*first.Problem+".")
	}
	p.frames("  ", frame.Parse(first.Frames))
	if !withThreads {
		return
	}
	for _, thread := range first.ThreadFrames[:min(len(first.ThreadFrames), p.unlessAll(shownThreads))] {
		p.line(cell{"  another thread:", dim})
		p.frames("    ", frame.Parse(strings.Split(thread, "\n")))
	}
	if len(first.ThreadStates) > 0 && (p.All || len(first.Frames) == 0) {
		p.paragraph("  threads: ", dim, strings.Join(first.ThreadStates, ", "))
	}
}

// frames has the innermost first. Of libraries' frames it keeps the innermost few, and those that the user called.
func (p *page) frames(indent string, stack frame.Stack) {
	skipped := 0
	noteSkipped := func() {
		if skipped > 0 {
			p.line(cell{indent + "… " + text.Plural(skipped, "frame"), dim})
		}
		skipped = 0
	}
	for i, f := range stack {
		called := i+1 < len(stack) && stack[i+1].IsOwn()
		if !f.IsOwn() && !called && i >= p.unlessAll(shownLibraryFrames) {
			skipped++
			continue
		}
		noteSkipped()
		shade := dim
		if f.IsOwn() {
			shade = plain
		}
		p.frame(indent, f, shade)
	}
	noteSkipped()
}

// frame drops the first directories of a path that is too long, since its end matters most.
func (p *page) frame(indent string, f frame.Frame, shade tone) {
	for rest, found := f.File, true; found && !p.All && text.Width(indent+f.String()) > p.Width; {
		_, rest, found = strings.Cut(rest, "/")
		if found {
			f.File = "…/" + rest
		}
	}
	p.body.WriteString(indent + p.paint(shade, text.Printable(f.String())) + "\n")
}

func (p *page) places(s *report.Stacks) {
	if len(s.Places) == 0 {
		return
	}
	p.heading("Where the workers' time went, from " + text.Plural(s.Places[0].OfSamples, "sample"))
	g := &grid{columns: []column{{title: "TIME", right: true}, {title: "FUNCTION"}, {title: "LINE"}}}
	for _, place := range s.Places {
		g.add(say(text.Percent(place.TimePct)), say(place.Function), say(place.Location))
	}
	p.grid(g)
}
