package ras

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
)

// mock answers as NCCL's client_support.cc does, with each status in turn. It is not NCCL.
func mock(t *testing.T, statuses ...string) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for _, status := range statuses {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			replies := map[string]string{
				"CLIENT PROTOCOL 2": "SERVER PROTOCOL 2\n", "TIMEOUT 2": "OK\n", "VERBOSE STATUS": status,
			}
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				_, _ = fmt.Fprint(conn, replies[lines.Text()])
				if lines.Text() == "VERBOSE STATUS" {
					break
				}
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

const mismatch = `Warnings
========

#0-0 (27a079b828ff1a75) MISMATCH
  Communicator ranks have different status
  6 ranks have status RUNNING
  Rank 7 has status INIT -- GPU 3 managed by process 47 on node 10.0.0.2
  Communicator ranks have different AllReduce operation counts
  5 ranks have launched up to operation 12
  2 ranks have launched up to operation 11
  Rank 1 -- GPU 1 (NVML 5) managed by process 41 on node 10.0.0.1
  Rank 2 -- [process information not found]
  Rank 7 has not launched any operations -- GPU 3 managed by process 47 on node 10.0.0.2

#1-0 (00000000000000aa) MISMATCH
  Communicator ranks have different collective operation counts
  Rank 0 has launched up to operation 3 -- GPU 0 managed by process 40 on node 10.0.0.1
  Rank 1 has launched up to operation 2 -- GPU 3 managed by process 47 on node 10.0.0.2

#1-1 (00000000000000ab) MISMATCH
  Communicator ranks have different Broadcast operation counts
  3 ranks have launched up to operation 8
  Rank 0 has launched up to operation 9 -- GPU 0 managed by process 40 on node 10.0.0.1
`

const incomplete = `Errors
======

INCOMPLETE
  Missing communicator data from 1 job process
  Process 43 on node 10.0.0.1 managing GPU 3

DEAD
  1 job process is considered dead (unreachable via the RAS network)
  Process 45 on node 10.0.0.2 managing GPU 1

#0-0 (27a079b828ff1a75) INCOMPLETE
  Missing communicator data from 2 ranks
  Rank 3 -- GPU 3 managed by process 43 on node 10.0.0.1
  Rank 5 -- GPU 1 managed by process 45 on node 10.0.0.2

#0-0 (27a079b828ff1a75) ERROR
  Asynchronous errors on 2 ranks
  Rank 4 -- GPU 0 managed by process 44 on node 10.0.0.2

`

func TestLaggingAndDeadRanks(t *testing.T) {
	status, err := Ask(mock(t, incomplete+mismatch, incomplete+mismatch))
	want := Status{
		Lagging: []string{
			"rank 1 (process 41 on 10.0.0.1) has launched 11 of 12 AllReduce operations",
			"rank 2 has launched 11 of 12 AllReduce operations",
			"rank 7 (process 47 on 10.0.0.2) has launched 0 of 12 AllReduce operations",
			"3 ranks have launched 8 of 9 Broadcast operations",
		},
		Dead: []string{
			"rank 3 (process 43 on 10.0.0.1) does not answer", "rank 5 (process 45 on 10.0.0.2) is dead",
		},
	}
	if err != nil || !slices.Equal(status.Lagging, want.Lagging) || !slices.Equal(status.Dead, want.Dead) {
		t.Errorf("got %q, %v", status, err)
	}
}

func TestCountsThatMoveOnAreHealthy(t *testing.T) {
	later := strings.NewReplacer("operation 12", "operation 32", "operation 9", "operation 29").Replace(mismatch)
	status, err := Ask(mock(t, mismatch, later))
	if err != nil || len(status.Lagging)+len(status.Dead) > 0 {
		t.Errorf("got %q, %v", status, err)
	}
}

func TestAHugeReplyIsCut(t *testing.T) {
	var reply strings.Builder
	reply.WriteString("DEAD\n")
	for pid := range 2000 {
		fmt.Fprintf(&reply, "  Process %d on node a\x1b[0m managing GPU 0\n", pid)
	}
	status, _ := Ask(mock(t, reply.String()))
	if len(status.Dead) != maxListed || status.Dead[0] != "process 0 on a is dead" {
		t.Errorf("got %q", status.Dead)
	}
}
