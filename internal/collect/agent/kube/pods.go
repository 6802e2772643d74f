package kube

import "time"

// keepDeleted outlasts the wait for a pod's exit status.
const keepDeleted = 5 * time.Minute

// Pods is what the API server has said of a node's pods. The zero value knows none.
type Pods struct {
	byUID map[string]*Pod
}

// Apply takes in news. A pod that was deleted is kept for a while, with its last status.
func (p *Pods) Apply(news PodNews, now time.Time) {
	if p.byUID == nil {
		p.byUID = map[string]*Pod{}
	}
	for uid, pod := range p.byUID {
		if pod.goneAt.IsZero() && news.All != nil {
			pod.goneAt = now // unless it is replaced below
		} else if !pod.goneAt.IsZero() && now.Sub(pod.goneAt) > keepDeleted {
			delete(p.byUID, uid)
		}
	}
	if news.Deleted != nil {
		news.Deleted.goneAt = now
	}
	for _, pod := range append(news.All, news.Changed, news.Deleted) {
		if pod != nil {
			p.byUID[pod.Metadata.UID] = pod
		}
	}
}

// ByUID is nil for an unknown pod.
func (p *Pods) ByUID(uid string) *Pod { return p.byUID[uid] }

// Named is the pod that has a name now or, failing that, had it last. It may be nil.
func (p *Pods) Named(name PodName) (found *Pod) {
	for _, pod := range p.byUID {
		switch {
		case pod.name() != name:
		case pod.goneAt.IsZero():
			return pod
		case found == nil || pod.goneAt.After(found.goneAt):
			found = pod
		}
	}
	return found
}

// Outdates reports whether a claim is that of a pod which has since finished, or left its name to another.
func (p *Pods) Outdates(claim Claim) bool {
	named := p.Named(claim.Pod)
	if named == nil || named.Finished() {
		return named != nil
	}
	for _, pod := range p.byUID {
		if pod != named && pod.name() == claim.Pod && pod.goneAt.After(claim.AskedAt) {
			return true
		}
	}
	return false
}
