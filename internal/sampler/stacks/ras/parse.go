package ras

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
)

const maxListed = 32

// patterns match the lines of a status that matter. They let no free text through.
var patterns = sync.OnceValue(func() (p struct{ heading, counts, launched, group, rank, process *regexp.Regexp }) {
	const process = `(\d{1,10}) on node ([\w.:%-]{1,64})`
	p.heading = regexp.MustCompile(`^(?:#\d+-\d+ \(([0-9a-f]{1,16})\) )?([A-Z]+)$`)
	p.counts = regexp.MustCompile(`^  Communicator ranks have different (\w{1,20}) operation counts`)
	p.launched = regexp.MustCompile(`ha(?:s|ve) (?:launched up to operation (\d{1,18})|not launched any operations)`)
	p.group = regexp.MustCompile(`^  (\d{1,10}) ranks have `)
	p.rank = regexp.MustCompile(`^  Rank (\d{1,10}) (?:.* managed by process ` + process + `)?`)
	p.process = regexp.MustCompile(`^  Process ` + process)
	return p
})

// peer is a rank, a process, or both. A rank's number is its place in one communicator.
type peer struct{ rank, process string }

func peerOf(rank, pid, node string) peer {
	if pid == "" {
		return peer{rank: rank}
	}
	return peer{rank, "process " + pid + " on " + node}
}

func (p peer) String() string {
	switch {
	case p.rank == "":
		return p.process
	case p.process == "":
		return "rank " + p.rank
	default:
		return fmt.Sprintf("rank %s (%s)", p.rank, p.process)
	}
}

// tally is the ranks that have launched the same number of some operation. NCCL names them only if they are few.
type tally struct {
	launched int
	size     string
	peers    []peer
}

// parser reads a status line by line. That lists the largest communicator first.
type parser struct {
	section, operation string
	tallies            []tally

	lagging []string
	seen    map[string]bool // the processes in lagging
	silent  []peer
	dead    []string
}

func (p *parser) take(line string) {
	match := patterns()
	if heading := match.heading.FindStringSubmatch(line); heading != nil {
		p.endCounts()
		p.section = heading[2]
		return
	}
	if counts := match.counts.FindStringSubmatch(line); counts != nil {
		p.endCounts()
		p.operation = counts[1]
		return
	}
	if launched := match.launched.FindStringSubmatch(line); launched != nil && p.operation != "" {
		next := tally{}
		next.launched, _ = strconv.Atoi(launched[1])
		if group := match.group.FindStringSubmatch(line); group != nil {
			next.size = group[1]
		}
		p.tallies = append(p.tallies, next)
	}
	if rank := match.rank.FindStringSubmatch(line); rank != nil {
		p.takePeer(peerOf(rank[1], rank[2], rank[3]))
	}
	if process := match.process.FindStringSubmatch(line); process != nil {
		p.takePeer(peerOf("", process[1], process[2]))
	}
}

func (p *parser) takePeer(found peer) {
	if len(p.tallies) > 0 {
		last := &p.tallies[len(p.tallies)-1]
		last.peers = append(last.peers[:min(len(last.peers), maxListed)], found)
		return
	}
	if p.section != "DEAD" && p.section != "INCOMPLETE" {
		return
	}
	at := slices.IndexFunc(p.silent, func(known peer) bool {
		return known == found || known.process != "" && known.process == found.process
	})
	switch {
	case at < 0 && len(p.silent) == maxListed:
		return
	case at < 0:
		p.silent = append(p.silent, found)
	case p.silent[at].rank == "":
		p.silent[at].rank = found.rank
	}
	if p.section == "DEAD" {
		p.dead = append(p.dead, found.process)
	}
}

// endCounts takes the ranks that are behind the furthest.
func (p *parser) endCounts() {
	furthest := 0
	for _, t := range p.tallies {
		furthest = max(furthest, t.launched)
	}
	for _, t := range p.tallies {
		if t.launched == furthest {
			continue
		}
		behind := fmt.Sprintf("launched %d of %d %s operations", t.launched, furthest, p.operation)
		if len(t.peers) == 0 && t.size != "" {
			p.addLagging(behind, t.size+" ranks have "+behind)
		}
		for _, lagging := range t.peers {
			p.addLagging(lagging.process, lagging.String()+" has "+behind)
		}
	}
	p.operation, p.tallies = "", nil
}

func (p *parser) addLagging(key, phrase string) {
	if p.seen == nil {
		p.seen = map[string]bool{}
	}
	if (key == "" || !p.seen[key]) && len(p.lagging) < maxListed {
		p.seen[key], p.lagging = true, append(p.lagging, phrase)
	}
}

func (p *parser) status() Status {
	p.endCounts()
	status := Status{Lagging: p.lagging}
	for _, silent := range p.silent {
		fate := " does not answer"
		if slices.Contains(p.dead, silent.process) {
			fate = " is dead"
		}
		status.Dead = append(status.Dead, silent.String()+fate)
	}
	return status
}
