package frame

import (
	"slices"
	"strings"
	"testing"
)

// stackOf takes frames apart by "|", with T for PyTorch's directory and L for the standard library's.
func stackOf(frames string) Stack {
	frames = strings.NewReplacer("(T/", "(site-packages/torch/", "(L/", "(lib/python3.12/").Replace(frames)
	return Parse(strings.Split(frames, "|"))
}

func TestPlace(t *testing.T) {
	const main = "|main (/w/train.py:41)|<module> (/w/train.py:99)"
	for frames, want := range map[string]string{
		"save_checkpoint (/w/train.py:88)" + main:  "save_checkpoint train.py:88",
		"Condition.wait (L/threading.py:1)" + main: "main train.py:41",
		"all_reduce (T/distributed/distributed_c10d.py:1)|_exception_logger.<locals>.wrapper (T/c10d_logger.py:2)" +
			main: "all_reduce train.py:41",
		"all_reduce (T/distributed/distributed_c10d.py:1)|wrapper (T/c10d_logger.py:2)|" +
			"Trainer.train (site-packages/transformers/trainer.py:3)" + main: "all_reduce train.py:41",
		"select (L/selectors.py:1)|_get_data (T/utils/data/dataloader.py:2)|__next__ (T/utils/data/dataloader.py:3)" +
			main: "DataLoader.__next__ train.py:41",
		"Data.__getitem__ (/w/data.py:7)|__next__ (T/utils/data/dataloader.py:3)" +
			main: "Data.__getitem__ data.py:7",
		"<module> (T/__init__.py:5)|_find_and_load (<frozen importlib._bootstrap>:9)" + main: "import train.py:41",
		"_worker_loop (T/worker.py:5)|BaseProcess._bootstrap (L/multiprocessing/process.py:1)" +
			main: "_worker_loop worker.py:5",
		"<module> (<string>:1)|dataclass (L/dataclasses.py:2)" + main:     "main train.py:41",
		"Queue.get (L/queue.py:1)|<module> (/w/train.py:3)":               "Queue.get train.py:3",
		"step (site-packages/app/loop.py:4)|_run_code (<frozen runpy>:8)": "step loop.py:4",
	} {
		if function, location := stackOf(frames).Place(); function+" "+location != want {
			t.Errorf("%s is at %s %s, want %s", frames, function, location, want)
		}
	}
}

func TestAForkedChildIsNotWhatItsParentWas(t *testing.T) {
	const forked = "|BaseProcess._bootstrap (L/multiprocessing/process.py:1)|"
	for frames, want := range map[string]Activity{
		"run (T/agent.py:1)|launch_agent (T/distributed/launcher/api.py:2)":                Launching,
		"train (/w/a.py:1)" + forked + "launch_agent (T/distributed/launcher/api.py:2)":    Other,
		"_worker_loop (T/utils/data/_utils/worker.py:1)" + forked + "main (/w/train.py:1)": Serving,
		"Popen._wait (L/subprocess.py:1)|Popen.wait (L/subprocess.py:2)":                   WaitingForChild,
	} {
		if got := stackOf(frames).Activity(); got != want {
			t.Errorf("%s is %d, want %d", frames, got, want)
		}
	}
}

func TestFramesAreReadBack(t *testing.T) {
	stack := Stack{{"A.f", "/my (old): runs/a.py", 3}, {"<module>", "<frozen runpy>", 0}}
	if got := Parse(stack.Texts()); !slices.Equal(got, stack) {
		t.Errorf("got %v", got)
	}
	Parse([]string{"", ")", " (", "x (:"}).Place()
}

func TestShortPath(t *testing.T) {
	for path, want := range map[string]string{
		"/opt/env/lib/python3.12/site-packages/torch/a.py": "site-packages/torch/a.py",
		"/usr/lib/python3/dist-packages/yaml/a.py":         "site-packages/yaml/a.py",
		"/usr/lib64/python3.11/queue.py":                   "lib/python3.11/queue.py",
		"/home/me/lib/train.py":                            "/home/me/lib/train.py",
	} {
		if got := ShortPath(path); got != want {
			t.Errorf("%s became %s", path, got)
		}
	}
}
