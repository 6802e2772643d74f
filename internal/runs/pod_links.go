package runs

import (
	"encoding/binary"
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

// link is its side, and then a hash. It is stored.
type link string

const (
	offered = "\x01"
	sought  = "\x02"
	// mostLinkDays guards against a clock that jumped by decades.
	mostLinkDays = 1000
)

func (l link) isSought() bool { return strings.HasPrefix(string(l), sought) }

// hash is the same on both sides.
func (l link) hash() string { return string(l[min(1, len(l)):]) }

func (l link) counterpart() string {
	if l.isSought() {
		return offered + l.hash()
	}
	return sought + l.hash()
}

// linksOf follows indexPods and anchorOf, and goes by the facts as they were stored.
func linksOf(member *Member) (links []link) {
	m := &Member{Recording: member.Stored}
	if !inPod(m) {
		return nil
	}
	always := func(side, name string) {
		if hash := fnv.New64a(); name != "" {
			_, _ = hash.Write([]byte(name))
			links = append(links, link(binary.LittleEndian.AppendUint64([]byte(side), hash.Sum64())))
		}
	}
	// Names and GPUs are used again, so they hold only for the days that the pod ran.
	meanwhile := func(side string, names ...string) {
		dayOf := func(moment record.Time) int64 { return int64(moment) / (24 * time.Hour).Microseconds() }
		first, last := dayOf(m.Span().From.Add(-podLag)), dayOf(m.Span().To.Add(podLag))
		for day := max(first, last-mostLinkDays); day <= last; day++ {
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
func linkedPlaces(entries func(visit func(place, *Outline))) (places []place) {
	type seekers struct {
		first  place
		others []place
		found  bool
	}
	byHash := map[string]*seekers{}
	var spare []seekers
	entries(func(p place, o *Outline) {
		for t := range o.tagged(linkTag) {
			if l := link(t.text); !l.isSought() {
				continue
			} else if s := byHash[l.hash()]; s != nil {
				s.others = append(s.others, p)
			} else {
				if len(spare) == 0 {
					spare = make([]seekers, 256)
				}
				spare[0].first, byHash[l.hash()], spare = p, &spare[0], spare[1:]
			}
		}
	})
	if len(byHash) == 0 {
		return nil
	}
	entries(func(p place, o *Outline) {
		for t := range o.tagged(linkTag) {
			l := link(t.text)
			s := byHash[l.hash()]
			if l.isSought() || s == nil || s.first == p && !slices.ContainsFunc(s.others, func(other place) bool { return other != p }) {
				continue
			}
			if places = append(places, p); !s.found {
				s.found, places = true, append(append(places, s.first), s.others...)
			}
		}
	})
	return places
}

// gather reads some places, and gives the runs that pick wants, with all their recordings wherever those lie.
func (c *Catalog) gather(places []place, pick func([]*Run) []*Run) []*Run {
	read, asked := map[place]bool{}, map[link]bool{}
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
func (c *Catalog) relatives(of []*Run, asked map[link]bool) (places []place) {
	var keys []string
	for _, run := range of {
		for _, m := range run.Members {
			for _, l := range linksOf(m) {
				if !asked[l] {
					asked[l], keys = true, append(keys, l.counterpart())
				}
			}
		}
	}
	if len(keys) == 0 {
		return nil
	}
	for _, userDir := range c.userDirs() {
		loose, _ := c.loose("", userDir)
		places = append(places, slices.DeleteFunc(loose, func(p place) bool { return !strings.HasPrefix(p.run, string(record.Kubernetes)+"-") })...)
		for _, p := range c.packed(userDir, func(index *store.Index) ([]*store.Packed, error) { return index.Lookup(keys...) }) {
			places = append(places, place{filepath.Base(userDir), p.Name})
		}
	}
	return places
}
