package cpython

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// start runs a script until it has printed a line, and gives its memory.
func start(t *testing.T, script string) (memory *os.File, images []uint64) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.py")
	harness.Must(t, os.WriteFile(path, []byte(script), 0o644))
	command := exec.Command(harness.Python(t), path)
	output, err := command.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, command.Start())
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	_, err = bufio.NewReader(output).ReadString('\n')
	harness.Must(t, err)
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", command.Process.Pid))
	harness.Must(t, err)
	memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", command.Process.Pid))
	harness.Must(t, err)
	t.Cleanup(func() { _ = memory.Close() })
	return memory, Images(bytes.NewReader(maps))
}

// tap lets a test see and change what is read.
type tap struct {
	io.ReaderAt
	seen func(data []byte)
}

func (t tap) ReadAt(data []byte, at int64) (int, error) {
	read, err := t.ReaderAt.ReadAt(data, at)
	t.seen(data[:read])
	return read, err
}

const sleeper = `import struct, time
def inner(argument):
    local = argument + "-again"
    with open(__file__ + ".ids", "wb") as out:
        out.write(struct.pack("PP", id(argument), id(local)))
    print(flush=True); time.sleep(600)
def outer():
    inner("hunter" + str(2 * 21))
outer()
`

func TestNoVariableIsRead(t *testing.T) {
	memory, images := start(t, sleeper)
	var read []byte
	python, err := Attach(tap{memory, func(data []byte) { read = append(read, data...) }}, images)
	harness.Must(t, err)
	stack, err := python.MainStack(&Names{})
	harness.Must(t, err)
	if len(stack) != 3 || stack[0].Function != "inner" || stack[0].Line != 6 || stack[1].Location() != "job.py:8" {
		t.Fatalf("the stack is %v", stack)
	}
	ids, err := os.ReadFile(stack[0].File + ".ids")
	harness.Must(t, err)
	for _, secret := range [][]byte{[]byte("hunter42"), ids[:wordSize], ids[wordSize:]} {
		if bytes.Contains(read, secret) {
			t.Errorf("a variable, or a pointer to one, was read: %q", secret)
		}
	}
}

func TestGarbageEndsSoon(t *testing.T) {
	memory, images := start(t, sleeper)
	random := rand.New(rand.NewPCG(1, 2))
	failures, total := 0, 0
	var words [][]byte
	corrupt := func(data []byte) {
		total += len(data) + 64
		if len(data) < wordSize {
			return
		}
		word := data[random.IntN(len(data)/wordSize)*wordSize:][:wordSize]
		words = append(words, slices.Clone(word))
		switch random.IntN(120) {
		case 0:
			word[random.IntN(wordSize)] ^= 1 << random.IntN(8)
		case 1: // a pointer to something else, which makes loops
			copy(word, words[random.IntN(len(words))])
		case 2:
			copy(word, bytes.Repeat([]byte{0xff}, wordSize))
		}
	}
	for range 3000 {
		total, words = 0, nil
		python, err := Attach(tap{memory, corrupt}, images)
		if err == nil {
			_, err = python.MainStack(&Names{})
			python.OtherStacks(&Names{})
		}
		if err != nil {
			failures++
		}
		if total > 4<<20 {
			t.Fatalf("%d bytes were read", total)
		}
	}
	if failures == 0 || failures == 3000 {
		t.Errorf("%d of 3000 readings failed", failures)
	}
}

func TestAStackThatKeepsChangingGivesOnlyItsOwnNames(t *testing.T) {
	memory, images := start(t, `
def down(n):
    if n: return down(n - 1)
    made = {}
    exec(compile("def fresh(): return ['secret%d' % i for i in range(9)]", "made.py", "exec"), made)
    return made["fresh"]()
print(flush=True)
while True:
    for n in range(40): down(n)
`)
	python, err := Attach(memory, images)
	harness.Must(t, err)
	names, lengths := &Names{}, map[int]bool{}
	deadline := time.Now().Add(harness.Patience)
	for reads := 0; reads < 3000 || len(lengths) < 10; reads++ {
		if time.Now().After(deadline) {
			t.Fatalf("only these depths were seen: %v", lengths)
		}
		stack, err := python.MainStack(names)
		if err != nil {
			continue
		}
		lengths[len(stack)] = true
		for _, f := range stack {
			known := []string{"<module>", "down", "fresh", "<listcomp>", "fresh.<locals>.<listcomp>"}
			if !slices.Contains(known, f.Function) || !strings.HasSuffix(f.File, ".py") {
				t.Fatalf("read %v", f)
			}
		}
	}
}

func TestDeepRecursionIsCut(t *testing.T) {
	memory, images := start(t, "import time\ndef down(n):\n    if n: down(n - 1)\n"+
		"    print(flush=True); time.sleep(600)\ndown(900)\n")
	python, err := Attach(memory, images)
	harness.Must(t, err)
	stack, err := python.MainStack(&Names{})
	if err != nil || len(stack) != MaxFrames || stack[0].Line != 4 || stack[1].Line != 3 {
		t.Errorf("%d frames, %v", len(stack), err)
	}
}
