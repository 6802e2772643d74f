package harness

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Receiver speaks the HTTP protocol of docs/upload.md, and keeps what it gets under Dir.
type Receiver struct {
	Dir   string
	Token string

	mutex     sync.Mutex
	intercept Interceptor
	puts      map[string]int
	bytes     int64
}

// Interceptor stands before the receiver, to which it may pass a request on.
type Interceptor func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc)

// Intercept replaces the interceptor. nil removes it.
func (r *Receiver) Intercept(intercept Interceptor) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.intercept = intercept
}

// Puts counts how often each path was stored, and the bytes of them all.
func (r *Receiver) Puts() (counts map[string]int, bytes int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return maps.Clone(r.puts), r.bytes
}

// Keys lists what it holds, in order.
func (r *Receiver) Keys() []string {
	keys, _ := fs.Glob(os.DirFS(r.Dir), "*/*/*")
	return keys
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mutex.Lock()
	intercept := r.intercept
	r.mutex.Unlock()
	if intercept != nil {
		intercept(w, request, r.serve)
	} else {
		r.serve(w, request)
	}
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	key := strings.TrimPrefix(request.URL.Path, "/")
	switch path := filepath.Join(r.Dir, key); {
	case request.Header.Get("Authorization") != "Bearer "+r.Token:
		http.Error(w, "not "+request.Header.Get("Authorization"), http.StatusUnauthorized) // as careless servers do
	case !filepath.IsLocal(key):
		w.WriteHeader(http.StatusBadRequest)
	case request.Method == http.MethodHead:
		http.ServeFile(w, request, path)
	case request.Method == http.MethodDelete:
		if os.Remove(path) != nil {
			w.WriteHeader(http.StatusNotFound)
		}
	case request.Method != http.MethodPut:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case r.put(key, request) != nil:
		w.WriteHeader(http.StatusBadRequest)
	default:
		w.WriteHeader(http.StatusCreated)
	}
}

func (r *Receiver) put(key string, request *http.Request) error {
	body, readErr := io.ReadAll(request.Body)
	modified, timeErr := http.ParseTime(request.Header.Get("Date"))
	if sum := sha256.Sum256(body); readErr != nil || timeErr != nil ||
		request.Header.Get("Content-Digest") != "sha-256=:"+base64.StdEncoding.EncodeToString(sum[:])+":" {
		return errors.New("a bad request")
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.puts == nil {
		r.puts = map[string]int{}
	}
	r.puts[key]++
	r.bytes += int64(len(body))
	path, temp := filepath.Join(r.Dir, key), filepath.Join(r.Dir, ".arriving")
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(temp, body, 0o644),
		os.Chtimes(temp, modified, modified), os.Rename(temp, path))
}
