package redis_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/internal/rig/s3rig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

var lastSerial atomic.Uint64

func newLarge() *shelf.Message {
	return &shelf.Message{Kind: shelf.Large, Origin: shelf.Origin{Replica: 1, Serial: lastSerial.Add(1)}}
}

// noise returns the body that a message is given.
func noise(m *shelf.Message, size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte(append(m.Origin.Append(nil), make([]byte, 16)...))).Read(body)
	return body
}

func (r rig) addLarge(size int) (*shelf.Message, error) {
	m := newLarge()
	return m, r.appender.AppendLarge(m, bytes.NewReader(noise(m, size)))
}

// readBody reads a message's body, and fails the test if any byte that it is given is wrong. It returns how many there were.
func (r rig) readBody(t *testing.T, m *shelf.Message) (int, error) {
	t.Helper()
	body, err := m.OpenBody(t.Context(), r.shelf.Bodies())
	if err != nil {
		return 0, err
	}
	defer body.Close()
	got, err := io.ReadAll(body)
	want := noise(m, int(m.Size))
	if !bytes.HasPrefix(want, got) || (err == nil) != (len(got) == len(want)) {
		t.Fatalf("%d bytes of %d were read, with the error %v, and they are not all right", len(got), len(want), err)
	}
	return len(got), err
}

// bodyFiles returns the paths of the bodies in a folder.
func bodyFiles(folder string) (paths []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) == "" {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func awaitFiles(t *testing.T, folder string, want int) {
	t.Helper()
	expect.Eventually(t, func() error {
		if got := bodyFiles(folder); len(got) != want {
			return fmt.Errorf("the folder has %q, want %d files", got, want)
		}
		return nil
	})
}

// free commits that a message is gone.
func (r rig) free(t *testing.T, m *shelf.Message) error {
	fence, acquireErr := r.shelf.Acquire(t.Context(), 1, nil)
	_, version, stateErr := r.shelf.State(t.Context())
	if err := errors.Join(acquireErr, stateErr); err != nil {
		return err
	}
	return r.shelf.Commit(t.Context(), &shelf.Commit{Fence: fence, Version: version + 1, Bodies: []shelf.Origin{m.Origin}})
}

// eachLocation runs a test with a folder and with a bucket. The bucket's objects are the files in folder.
func eachLocation(t *testing.T, test func(t *testing.T, bodies, folder string)) {
	t.Run("folder", func(t *testing.T) {
		t.Parallel()
		folder := filepath.Join(t.TempDir(), "not", "made", "yet")
		test(t, folder, folder)
	})
	t.Run("bucket", func(t *testing.T) {
		endpoint, folder := s3rig.Start(t, "bodies")
		test(t, "s3://bodies/inside?endpoint="+endpoint, filepath.Join(folder, "inside"))
	})
}

func TestContractWithABucket(t *testing.T) {
	program.Slow(t)
	endpoint, _ := s3rig.Start(t, "bodies")
	runBodiesSuite(t, redisrig.Start(t).URL()+"?", "s3://bodies?endpoint="+endpoint)
}

func TestRedisHoldsOnlyReferencesAndFilesGoWithTheirMessages(t *testing.T) {
	eachLocation(t, func(t *testing.T, bodies, folder string) {
		server := redisrig.Start(t)
		before := open(t, server.URL())
		inRedis := expect.Must(before.addLarge(700_000))
		r, replica := openWith(t, server.URL(), bodies), openWith(t, server.URL(), bodies)
		messages := []*shelf.Message{inRedis}
		for _, size := range []int{300_000, 512 << 10, 3<<20 + 1} {
			m := expect.Must(r.addLarge(size))
			messages = append(messages, m)
			if used := server.Do("memory", "usage", "deviceflow:{flow}:body:"+m.Origin.String()); len(used) > 3 {
				t.Errorf("a body of %d bytes takes %s in Redis", size, used)
			}
		}
		for _, m := range messages {
			expect.Must(replica.readBody(t, m))
		}

		awaitFiles(t, folder, 3)
		expect.Must(0, replica.free(t, messages[1]))
		awaitFiles(t, folder, 2)
		expect.Must(r.readBody(t, messages[2]))
		expect.Must(0, r.Remove(t.Context(), "flow", math.MaxInt64))
		awaitFiles(t, folder, 0)
		expect.Until(t, "only the removal's mark is left", func() bool {
			return server.Do("keys", "deviceflow:{flow}:*") == "deviceflow:{flow}:meta"
		})
	})
}

func TestADamagedFileFailsItsBodyWithTheCause(t *testing.T) {
	const size = 1_200_000
	flip := func(offset int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[offset] ^= 1
			return data
		}
	}
	eachLocation(t, func(t *testing.T, bodies, folder string) {
		r := openWith(t, redisrig.Start(t).URL(), bodies)
		files := expect.Must(blob.Open(t.Context(), bodies))
		defer files.Close()
		for _, c := range []struct {
			// damage returns a file's new contents, or nil to remove the file.
			damage func([]byte) []byte
			cause  string
		}{
			{flip(100), "checksum"},
			{flip(600_000), "checksum"},
			{flip(size - 1), "checksum"},
			{func(data []byte) []byte { return data[:size-1] }, "cut short"},
			{func(data []byte) []byte { return data[:0] }, "cut short"},
			{func([]byte) []byte { return nil }, "missing"},
		} {
			m := expect.Must(r.addLarge(size))
			path := bodyFiles(folder)[0]
			name := filepath.ToSlash(expect.Must(filepath.Rel(folder, path)))
			if damaged := c.damage(expect.Must(os.ReadFile(path))); damaged == nil {
				expect.Must(0, files.Delete(t.Context(), name))
			} else {
				expect.Must(0, blob.Write(t.Context(), files, name, damaged))
			}
			_, err := r.readBody(t, m)
			wantError(t, err, c.cause, filepath.Base(path))
			if !errors.Is(err, blob.ErrNoObject) {
				t.Errorf("%v is not final", err)
			}
			expect.Must(0, r.free(t, m))
			awaitFiles(t, folder, 0)
		}
	})
}

func TestDamagedChunksFailTheirBodyWithTheCause(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	const flipLastChunk = `local chunk = redis.call('HGET', KEYS[1], '2')
		redis.call('HSET', KEYS[1], '2', chunk:sub(1, -2) .. string.char(bit.bxor(chunk:byte(-1), 1)))`
	for command, cause := range map[string]string{
		"eval|" + flipLastChunk + "|1|KEY": "checksum",
		"hset|KEY|1|short":                 "checksum",
		"hset|KEY|sums|x":                  "checksums",
		"hdel|KEY|sums":                    "checksums",
		"hdel|KEY|1":                       "lost its chunk 1",
		"del|KEY":                          "Redis has no",
		"set|KEY|x":                        "wrong type",
	} {
		m := expect.Must(r.addLarge(1_200_000))
		key := "deviceflow:{flow}:body:" + m.Origin.String()
		server.Do(strings.Split(strings.Replace(command, "|KEY", "|"+key, 1), "|")...)
		_, err := r.readBody(t, m)
		wantError(t, err, cause, key)
		if !errors.Is(err, blob.ErrNoObject) {
			t.Errorf("%v is not final", err)
		}
		expect.Must(0, r.free(t, m))
	}
}

func TestTheBodyOfADamagedMessageGoesOnceTheShelfIsEmpty(t *testing.T) {
	t.Parallel()
	server, folder := redisrig.Start(t), t.TempDir()
	restrict(t, "acl", server)
	r := openWith(t, asDocumentedUser(server.URL()), folder)
	expect.Must(r.addLarge(300_000))
	sound := expect.Must(r.addLarge(400_000))
	server.Do("xdel", "deviceflow:{flow}:log", "1-1")
	m := expect.Must(r.shelf.Read(t.Context(), 0, 1<<20))

	fence, version := expect.Must(r.shelf.Acquire(t.Context(), 1, nil)), uint64(0)
	commit := func(c shelf.Commit) {
		version++
		c.Fence, c.Version = fence, version
		expect.Must(0, r.shelf.Commit(t.Context(), &c))
	}
	commit(shelf.Commit{Pages: []shelf.Page{m[0].Page}, Freed: m[0].Weight()})
	expect.Must(r.readBody(t, sound))
	commit(shelf.Commit{Pages: []shelf.Page{m[1].Page}, Moves: []shelf.Move{{Message: &m[1], To: shelf.Never}}})
	expect.Must(r.readBody(t, sound))
	purge := []shelf.Move{{Message: &m[1], From: shelf.Never}}
	commit(shelf.Commit{Moves: purge, Freed: m[1].Weight(), Bodies: []shelf.Origin{sound.Origin}})
	awaitFiles(t, folder, 0)
	if left := server.Do("keys", "deviceflow:{flow}:bod*"); left != "" {
		t.Errorf("Redis still has %s", left)
	}
}

// A bucket may carry out a request after its client has given up, and so after a sweep has deleted nothing.
func TestAFailedPutToABucketStaysReserved(t *testing.T) {
	endpoint, _ := s3rig.Start(t, "bodies")
	var failing atomic.Bool
	toBucket := httputil.NewSingleHostReverseProxy(expect.Must(url.Parse(endpoint)))
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() && r.Method == http.MethodPut {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusConflict)
			return
		}
		toBucket.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	server := redisrig.Start(t)
	r := openWith(t, server.URL(), "s3://bodies?endpoint="+gateway.URL)

	failing.Store(true)
	for _, size := range []int{300_000, 600_000} {
		if _, err := r.addLarge(size); err == nil {
			t.Fatal("the body was taken")
		}
	}
	if reserved := server.Do("zcount", "deviceflow:{flow}:garbage", "1", "+inf"); reserved != "2" {
		t.Errorf("%s files of 2 are reserved", reserved)
	}
}

func TestAnUnmountedFolderIsReportedAndLosesNothing(t *testing.T) {
	t.Parallel()
	url, folder := redisrig.Start(t).URL(), filepath.Join(t.TempDir(), "mounted")
	r := openWith(t, url, folder)
	kept, freed := expect.Must(r.addLarge(300_000)), expect.Must(r.addLarge(300_000))

	away := filepath.Join(t.TempDir(), "away")
	expect.Must(0, errors.Join(os.Rename(folder, away), os.Mkdir(folder, 0o700)))
	expect.Must(0, r.free(t, freed))
	_, err := r.readBody(t, kept)
	wantError(t, err, "mount it")
	if errors.Is(err, blob.ErrNoObject) {
		t.Errorf("%v counts as a lost body", err)
	}
	expect.Until(t, "the store reports it", func() bool { return strings.Contains(fmt.Sprint(r.CheckDurable()), "mount it") })
	_, err = r.addLarge(300_000)
	wantError(t, err, "mount it")
	_, err = tryOpenWith(t, url, folder)
	wantError(t, err, "mount it")
	expect.Must(0, r.add("a small message"))

	expect.Must(0, os.Remove(folder)) // This fails if anything has been written there.
	expect.Must(0, os.Rename(away, folder))
	expect.Eventually(t, r.CheckDurable)
	expect.Must(r.addLarge(300_000))
	expect.Must(r.readBody(t, kept))
	openWith(t, url, folder) // A store sweeps when it opens, and then each minute.
	awaitFiles(t, folder, 2)
}

func TestAnotherBucketIsRefused(t *testing.T) {
	endpoint, _ := s3rig.Start(t, "bodies")
	url := redisrig.Start(t).URL()
	openWith(t, url, "s3://bodies/first?endpoint="+endpoint)
	_, err := tryOpenWith(t, url, "s3://bodies/second?endpoint="+endpoint)
	wantError(t, err, "not in s3://bodies/second", "first given s3://bodies/first")
}

func TestAReplicaWithAnotherLocationOrNoneIsReported(t *testing.T) {
	t.Parallel()
	url, folder := redisrig.Start(t).URL(), t.TempDir()
	without := open(t, url)
	m := expect.Must(openWith(t, url, folder).addLarge(300_000))

	_, err := without.readBody(t, m)
	wantError(t, err, "no `bodies`")
	if errors.Is(err, blob.ErrNoObject) {
		t.Errorf("%v counts as a lost body", err)
	}
	expect.Until(t, "the running replica reports it", func() bool { return strings.Contains(fmt.Sprint(without.CheckDurable()), folder) })
	_, err = tryOpen(t, url)
	wantError(t, err, "no `bodies`", folder)
	_, err = tryOpenWith(t, url, t.TempDir())
	wantError(t, err, "correct `bodies`", folder)

	moved := filepath.Join(t.TempDir(), "copy")
	expect.Must(0, os.CopyFS(moved, os.DirFS(folder)))
	expect.Must(openWith(t, url, moved).readBody(t, m))
}

func TestARedisThatHasLostEverythingCostsNoFile(t *testing.T) {
	t.Parallel()
	server, folder := redisrig.Start(t), t.TempDir()
	r := openWith(t, server.URL(), folder)
	expect.Must(r.addLarge(300_000))
	server.Do("flushall")
	server.Await(folder, "get", "deviceflow:bodies")

	later := openWith(t, server.URL(), folder)
	m := expect.Must(r.addLarge(300_000))
	expect.Must(later.readBody(t, m))
	expect.Must(0, later.free(t, m))
	awaitFiles(t, folder, 1)
}

// An action is a reader that does something, and yields nothing.
type action func()

func (a action) Read([]byte) (int, error) {
	a()
	return 0, io.EOF
}

func TestABodyThatHasGoneIsNeverAppended(t *testing.T) {
	t.Parallel()
	for place, folder := range map[string]string{"in Redis": "", "in a folder": t.TempDir()} {
		server := redisrig.Start(t)
		r, other := openWith(t, server.URL(), folder), openWith(t, server.URL(), folder)
		causes := map[string]action{
			"its flow is made again": func() {
				expect.Must(0, other.Remove(t.Context(), "flow", math.MaxInt64))
				expect.Must(other.Shelf(t.Context(), "flow"))
			},
			"its time runs out": func() {
				server.Do("eval", "for _, key in ipairs(redis.call('KEYS', '*:body:*')) do redis.call('DEL', key) end", "0")
				expireReservations(server)
			},
		}
		for cause, happen := range causes {
			half := func() io.Reader { return bytes.NewReader(make([]byte, 1<<20)) }
			if r.appender.AppendLarge(newLarge(), io.MultiReader(half(), happen, half())) == nil {
				t.Errorf("%s: a body was taken although, during its upload, %s", place, cause)
			}

			m := newLarge()
			m.Size = expect.Must(r.shelf.Bodies().Put(t.Context(), m.Origin.String(), half(), blob.UnknownSize))
			happen()
			if _, err := r.appender.Append(m); err == nil {
				t.Errorf("%s: a body was taken although, before its append, %s", place, cause)
			}
		}
		if tail := expect.Must(r.shelf.Tail(t.Context())); tail.Next > 0 {
			t.Errorf("%s: the shelf has %+v", place, tail)
		}
	}
}

// expireReservations makes it as if the deadlines of all uploads had passed, and a sweep had condemned their files.
func expireReservations(server *redisrig.Server) {
	server.Do("eval", `for _, key in ipairs(redis.call('KEYS', '*:garbage')) do
		redis.call('ZUNIONSTORE', key, 1, key, 'WEIGHTS', 0) end`, "0")
}
