package amd

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// table lays values out as a C compiler would, or packed.
type table struct {
	bytes  []byte
	packed bool
}

func (t *table) put(size int, value uint64) *table {
	for !t.packed && len(t.bytes)%size != 0 {
		t.bytes = append(t.bytes, 0xff)
	}
	t.bytes = append(t.bytes, binary.LittleEndian.AppendUint64(nil, value)[:size]...)
	return t
}

func (t *table) skip(count, size int) *table {
	for range count {
		t.put(size, 77)
	}
	return t
}

func (t *table) named(id, kind, value uint64) *table {
	return t.put(8, kind<<20|id<<10|1).put(1<<(kind/2), value)
}

// hotCard has used so many joules, is always slowed by its memory's heat, and now and then by its power limit.
func hotCard(revision byte, joules uint64) []byte {
	t, energy, cycles := &table{bytes: []byte{0, 0, 1, revision}}, joules<<16, joules
	counters := func() { t.put(4, cycles).put(4, 0).put(4, cycles/10).put(4, 0).put(4, 0).put(4, cycles) }
	switch revision {
	case 3:
		t.skip(10, 2).put(8, energy).skip(1, 8).skip(14, 2).skip(1, 4).skip(4, 2).skip(2, 4).skip(4, 2)
		t.skip(1, 8).skip(4, 2).put(8, 1<<34)
	case 4:
		t.skip(6+4, 2).put(8, energy).skip(1, 8).put(4, 1<<4)
	case 5:
		t.skip(6+4+32, 2).put(8, energy).skip(1, 8).put(4, 1<<4)
	case 6:
		t.skip(6, 2).put(8, energy).skip(1, 8)
		counters()
	case 7, 8:
		t.skip(6, 2).skip(1, 8).put(8, energy).skip(1, 8)
		counters()
	case 9:
		t.packed = true
		t.put(4, 6).named(0, 2, 90).put(8, 2<<20|33<<10|8).skip(8, 2)
		t.named(7, 6, energy).named(9, 4, cycles).named(11, 4, cycles/10).named(14, 4, cycles)
	}
	return t.bytes
}

func writeMetrics(t *testing.T, c card, table []byte) {
	if err := os.WriteFile(filepath.Join(c.dir, "gpu_metrics"), table, 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestEnergyAndThrottlingInEachRevision(t *testing.T) {
	for revision := byte(3); revision <= 9; revision++ {
		c := card{dir: t.TempDir(), instinct: true}
		throttling := c.throttling()
		var r gpu.Reading
		for _, joules := range []uint64{1000, 1500} {
			writeMetrics(t, c, hotCard(revision, joules))
			r.Reset()
			if err := errors.Join(c.energy(&r), throttling(&r)); err != nil {
				t.Fatalf("revision %d: %v", revision, err)
			}
		}
		if r.Totals[0].Value != 1500 || len(r.Levels) != 1 || r.Levels[0].Value != 0x20 {
			t.Errorf("revision %d: %+v", revision, r)
		}
	}
}

func TestTablesThatGiveNoEnergy(t *testing.T) {
	future := hotCard(8, 1000)
	future[3] = 10
	for name, table := range map[string][]byte{"a Radeon's": hotCard(3, 1000), "a second die's": hotCard(6, 0),
		"an unknown revision": future, "cut short": hotCard(6, 1000)[:20], "empty": nil} {
		c := card{dir: t.TempDir()}
		writeMetrics(t, c, table)
		if err := c.energy(&gpu.Reading{}); !errors.Is(err, gpu.ErrUnsupported) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAPartitionHasItsPlatformDevicesName(t *testing.T) {
	d := &driver{sys: t.TempDir()}
	if err := os.MkdirAll(filepath.Join(d.sys, "devices/platform/amdgpu_xcp_12/drm/renderD141"), 0o755); err != nil {
		t.Fatal(err)
	}
	for minor, want := range map[uint64]string{141: "amdgpu_xcp_12", 128: ""} {
		if got := d.describe(0, "", map[string]uint64{"drm_render_minor": minor}).PlatformID; got != want {
			t.Errorf("renderD%d is %q", minor, got)
		}
	}
}
