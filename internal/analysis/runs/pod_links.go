package runs

import (
	"hash/fnv"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// A pod's recordings may lie in several directories, of several users, which are compacted one by one.
// So each recording has links, and joinPods joins two only if one seeks a link that the other offers.
// Two that match need not be joined: they are just read together.

// A link is its side, and then a hash. It is stored.
const (
	offered = "+"
	sought  = "?"
	// maxLinkDays guards against a clock that jumped by decades.
	maxLinkDays = 1000
)

func counterpart(link string) string {
	if hash, isSought := strings.CutPrefix(link, sought); isSought {
		return offered + hash
	}
	return sought + strings.TrimPrefix(link, offered)
}

// linksOf follows indexPods and anchorOf, and goes by the facts as they were stored.
func linksOf(member *Member) (links []string) {
	m := &Member{Recording: member.Stored}
	if !inPod(m) {
		return nil
	}
	always := func(side, name string) {
		if hash := fnv.New64a(); name != "" {
			_, _ = hash.Write([]byte(name))
			links = append(links, side+strconv.FormatUint(hash.Sum64(), 36))
		}
	}
	// Names and GPUs are used again, so they hold only for the days that the pod ran.
	meanwhile := func(side string, names ...string) {
		dayOf := func(moment record.Time) int64 { return int64(moment) / (24 * time.Hour).Microseconds() }
		first, last := dayOf(m.Span().From.Add(-podLag)), dayOf(m.Span().To.Add(podLag))
		for day := max(first, last-maxLinkDays); day <= last; day++ {
			for _, name := range names {
				if name != "" {
					always(side, name+"\x00"+strconv.FormatInt(day, 10))
				}
			}
		}
	}
	always(offered, "\x00"+m.RunID)
	always(sought, "\x00"+m.RunID)
	always(sought, m.PodUID)
	if m.Source == record.SourceWrap {
		meanwhile(sought, m.PodName, gpuSet(m))
		return links
	}
	always(offered, m.PodUID)
	meanwhile(offered, m.PodName, hostOf(m.PodName), gpuSet(m))
	if m.PodUID == "" {
		meanwhile(sought, m.PodName)
	}
	return links
}

// linkedPlaces finds the directories whose runs may have recordings in another.
func linkedPlaces(entries func(visit func(place, *store.Outline))) (places []place) {
	byLink := map[string][]place{}
	entries(func(p place, o *store.Outline) {
		for _, link := range o.Links {
			byLink[link] = append(byLink[link], p)
		}
	})
	for link, seekers := range byLink {
		offerers := byLink[counterpart(link)]
		if !strings.HasPrefix(link, sought) || len(offerers) == 0 {
			continue
		}
		both := slices.Concat(seekers, offerers)
		if slices.ContainsFunc(both, func(p place) bool { return p != both[0] }) {
			places = append(places, both...)
		}
	}
	return places
}

// gather reads some places, and gives the runs that pick wants, with all their recordings wherever those lie.
func (c *Catalog) gather(places []place, pick func([]*Run) []*Run) []*Run {
	read, asked := map[place]bool{}, map[string]bool{}
	all := c.scan(places)
	for wanted := all; ; wanted = pick(all) {
		for _, p := range places {
			read[p] = true
		}
		more := slices.DeleteFunc(c.relatives(wanted, asked), func(p place) bool { return read[p] })
		if len(more) == 0 {
			return pick(all)
		}
		places = append(slices.Clip(places), more...)
		all = c.scan(places)
	}
}

// relatives gives the places that may have more of some runs, by the links that have not been asked for yet.
func (c *Catalog) relatives(of []*Run, asked map[string]bool) (places []place) {
	wanted := map[string]bool{}
	for _, run := range of {
		for _, m := range run.Members {
			for _, link := range linksOf(m) {
				if !asked[link] {
					asked[link], wanted[counterpart(link)] = true, true
				}
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	isLinked := func(o store.Outline) bool {
		return slices.ContainsFunc(o.Links, func(link string) bool { return wanted[link] })
	}
	withLinks := func(m *store.Manifest) ([]*store.Packed, error) { return m.Mentioning("links") }
	for _, userDir := range c.userDirs() {
		unknown, _ := c.loose("", userDir)
		for _, packed := range c.packed(userDir, withLinks) {
			p := place{filepath.Base(userDir), packed.Name}
			if packed.Runs == nil {
				unknown = append(unknown, p)
			} else if slices.ContainsFunc(packed.Runs, isLinked) {
				places = append(places, p)
			}
		}
		for _, p := range unknown {
			if strings.HasPrefix(p.run, string(record.Kubernetes)+"-") {
				places = append(places, p)
			}
		}
	}
	return places
}
