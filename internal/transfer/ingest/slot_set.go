package ingest

import (
	"iter"
	"math/bits"
)

// slotSet is a set of slots. The zero value is empty.
type slotSet [(slotCount + 63) / 64]uint64

func (set *slotSet) has(s slot) bool { return set[s>>6]&(1<<(s&63)) != 0 }
func (set *slotSet) add(s slot)      { set[s>>6] |= 1 << (s & 63) }
func (set *slotSet) remove(s slot)   { set[s>>6] &^= 1 << (s & 63) }
func (set *slotSet) empty() bool     { return *set == slotSet{} }

func (set *slotSet) addAll(other slotSet) {
	for i, word := range other {
		set[i] |= word
	}
}

func (set *slotSet) overlaps(other slotSet) bool {
	for i, word := range other {
		if set[i]&word != 0 {
			return true
		}
	}
	return false
}

// all is in rising order.
func (set *slotSet) all() iter.Seq[slot] {
	return func(yield func(slot) bool) {
		for i, word := range set {
			for ; word != 0; word &= word - 1 {
				if !yield(slot(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
