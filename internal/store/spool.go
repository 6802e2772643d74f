package store

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// SpoolName is a user's spool within a node-local directory.
func SpoolName() string { return fmt.Sprintf("gpuwrap-spool-%d", os.Geteuid()) }

// CheckWritable says whether a user can record into a store, and gives up if the store hangs.
// It leaves the user's directory behind, and nothing in it.
func CheckWritable(dir, user string) error {
	return doWithTimeout(nil, func() error {
		run := fmt.Sprintf("probe-%d", os.Getpid())
		if err := probe(place{root: dir}, user, run); err != nil {
			return err
		}
		return os.Remove(filepath.Join(dir, SafeName(user), run))
	})
}

// Unspooled is what Unspool did.
type Unspooled struct {
	Moved    int
	Running  int // recordings left alone, since their recorders still write
	Problems []Problem
}

// Unspool moves the files of finished and killed recordings from a spool into a store. It can be repeated.
// With an admin group, the store is a site's.
func Unspool(spool, dir string, adminGID *int) (Unspooled, error) {
	var result Unspooled
	if same(spool, dir) {
		return result, fmt.Errorf("%s is the store itself; name the spool, and give the store with --dir", spool)
	}
	runDirs, problems := ListRunDirs(spool)
	scan := Scan(runDirs, time.Now())
	result.Problems = append(problems, scan.Problems...)
	for _, recording := range scan.Recordings {
		if recording.Active() {
			result.Running++
			continue
		}
		to := place{root: dir}
		if recording.OwnerUID != nil && adminGID == nil {
			return result,
				fmt.Errorf("%s is the Slurm hooks' spool, which the next GPU job on this node moves to the store",
					spool)
		} else if recording.OwnerUID != nil {
			to.access = &Access{*recording.OwnerUID, *adminGID}
		}
		for _, file := range recording.Files {
			if err := moveInto(to, recording, file.Path); err != nil {
				return result, fmt.Errorf("cannot move %s to %s: %w", file.Path, dir, err)
			}
			result.Moved++
		}
		_ = os.Remove(filepath.Dir(recording.Files[0].Path)) // only if it is empty now
	}
	return result, nil
}

func same(a, b string) bool {
	aInfo, aErr := os.Stat(a)
	bInfo, bErr := os.Stat(b)
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}

func moveInto(to place, recording *Recording, path string) error {
	in, info, err := openRegular(path)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	dir, err := to.openRun(recording.User, recording.RunID)
	if err != nil {
		return err
	}
	defer dir.close()
	err = dir.publish(filepath.Base(path), func(out *os.File) error {
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
		// A journal's age tells readers whether its job still runs.
		_ = os.Chtimes(out.Name(), time.Time{}, info.ModTime())
		return nil
	})
	if err != nil {
		return err
	}
	return os.Remove(path)
}
