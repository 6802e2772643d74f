// Package ras asks NCCL's RAS thread, which every rank has from NCCL 2.24, for the ranks that lag or are dead.
// It speaks the text protocol, since only later versions have JSON.
package ras

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	// NCCL waits peerSeconds for each rank, and then up to five seconds more for the whole.
	peerSeconds   = 2
	replyPatience = 8 * time.Second
	secondLook    = 500 * time.Millisecond
	maxReplyBytes = 4 << 20
)

// Status has a phrase for each rank that is amiss.
type Status struct{ Lagging, Dead []string }

// Ask reports a rank as lagging only if it is as far behind in two replies. In a healthy job counts differ too,
// but not for long.
func Ask(address string) (Status, error) {
	first, err := askOnce(address)
	if err != nil || len(first.Lagging) == 0 {
		return first, err
	}
	time.Sleep(secondLook)
	second, err := askOnce(address)
	if err != nil {
		return Status{Dead: first.Dead}, err
	}
	second.Lagging = slices.DeleteFunc(second.Lagging, func(rank string) bool {
		return !slices.Contains(first.Lagging, rank)
	})
	return second, nil
}

func askOnce(address string) (Status, error) {
	conn, err := net.DialTimeout("tcp", address, replyPatience)
	if err != nil {
		return Status{}, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(replyPatience)); err != nil {
		return Status{}, err
	}
	lines := bufio.NewScanner(io.LimitReader(conn, maxReplyBytes))
	greeting := [][2]string{{"CLIENT PROTOCOL 2", "SERVER PROTOCOL "}, {fmt.Sprint("TIMEOUT ", peerSeconds), "OK"}}
	for _, exchange := range greeting {
		if _, err := fmt.Fprintln(conn, exchange[0]); err != nil {
			return Status{}, err
		}
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), exchange[1]) {
			return Status{}, fmt.Errorf("%s does not answer %q as NCCL does", address, exchange[0])
		}
	}
	if _, err := fmt.Fprintln(conn, "VERBOSE STATUS"); err != nil {
		return Status{}, err
	}
	var p parser
	for lines.Scan() {
		p.take(lines.Text())
	}
	return p.status(), lines.Err()
}
