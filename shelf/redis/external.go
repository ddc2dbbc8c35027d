package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf/redis/internal/location"
)

const (
	locationProbeInterval = 2 * time.Second
	// locationPatience is how long a probe may take before the location counts as away. A lost network mount does not
	// fail, but makes its callers wait.
	locationPatience = 10 * time.Second
)

// externalBodies connects a store to the folder or bucket that has its large bodies.
//
// Replicas may know that location by different names, so Redis records the id of the shelf's own directory there.
// A replica that cannot see that directory has the wrong location, or has not mounted it.
type externalBodies struct {
	store *Store
	// location is nil if the options name none.
	location *location.Location
	status   atomic.Pointer[locationStatus]
}

// A locationStatus is the result of a probe.
type locationStatus struct {
	at time.Time
	// record is the value of the key `bodies`, or empty if there is none.
	record locationRecord
	// err says why the location cannot take bodies.
	err error
}

// A locationRecord has the id of a directory, a space, and the location in which that directory was made.
type locationRecord string

func (r locationRecord) id() string {
	id, _, _ := strings.Cut(string(r), " ")
	return id
}

func (r locationRecord) firstLocation() string {
	_, name, _ := strings.Cut(string(r), " ")
	return name
}

func (e *externalBodies) key() string { return e.store.key("bodies") }

// open opens the location in the store's options. It fails unless that is the one that the shelf uses, or the shelf's first.
func (e *externalBodies) open(ctx context.Context, s *Store) (err error) {
	e.store = s
	if s.options.Bodies != "" {
		if e.location, err = location.Open(ctx, s.options.Bodies); err != nil {
			return fmt.Errorf("bodies: %w", err)
		}
	}
	record, err := e.readRecord(ctx, "")
	if err == nil && record == "" && e.location != nil {
		record, err = e.createDirectory(ctx)
	}
	if err != nil {
		return err
	}
	if err := e.checkDirectory(ctx, record); err != nil {
		return fmt.Errorf("%w. To give that location up, once no message needs it, stop all replicas and delete the key %s in Redis",
			err, e.key())
	}
	e.status.Store(&locationStatus{at: time.Now(), record: record, err: e.checkRoom()})
	return nil
}

// readRecord returns the record in Redis. If there is none, it first stores fallback, unless that is empty.
func (e *externalBodies) readRecord(ctx context.Context, fallback locationRecord) (locationRecord, error) {
	record, err := e.store.client.Get(ctx, e.key()).Result()
	if errors.Is(err, redis.Nil) {
		if fallback == "" {
			return "", nil
		}
		record, err = e.store.run(ctx, storeScript, []string{e.key()}, "settle", string(fallback), "").Text()
	}
	return locationRecord(record), err
}

// createDirectory gives the shelf a directory in the location, and returns the record. Of two replicas that do so at once, one wins.
func (e *externalBodies) createDirectory(ctx context.Context) (locationRecord, error) {
	id, err := e.location.CreateDirectory(ctx)
	if err != nil {
		return "", fmt.Errorf("bodies: %w", err)
	}
	record, err := e.readRecord(ctx, locationRecord(id+" "+e.location.String()))
	if err == nil && record.id() != id {
		err = e.location.RemoveDirectory(ctx, id)
	}
	return record, err
}

// checkDirectory says why this replica cannot see the directory that a record names.
func (e *externalBodies) checkDirectory(ctx context.Context, record locationRecord) error {
	if record == "" {
		return nil
	}
	if e.location == nil {
		return fmt.Errorf("this shelf keeps its large bodies in %s, and this replica has no `bodies`", record.firstLocation())
	}
	err := e.location.CheckDirectory(ctx, record.id())
	if err != nil && record.firstLocation() != e.location.String() {
		return fmt.Errorf("%w (the shelf was first given %s)", err, record.firstLocation())
	}
	return err
}

func (e *externalBodies) checkRoom() error {
	if e.location == nil {
		return nil
	}
	return e.location.CheckRoom()
}

// watch probes the location until the store closes.
func (e *externalBodies) watch() {
	ctx := e.store.closing
	for e.store.sleep(locationProbeInterval) {
		record := e.status.Load().record
		var fallback locationRecord
		if e.location != nil {
			fallback = record // Redis may have lost everything.
		}
		if stored, err := e.readRecord(ctx, fallback); err == nil {
			record = stored
		}
		err := e.probe(ctx, record)
		e.status.Store(&locationStatus{at: time.Now(), record: record, err: err})
	}
}

// probe says why the location cannot take bodies. It gives up on a silent bucket, so that the next probe can find it back.
func (e *externalBodies) probe(ctx context.Context, record locationRecord) error {
	ctx, cancel := context.WithTimeout(ctx, locationPatience)
	defer cancel()
	if err := e.checkDirectory(ctx, record); err != nil {
		return err
	}
	return e.checkRoom()
}

// check says what the last probe found wrong, or returns nil.
func (e *externalBodies) check() error {
	status := e.status.Load()
	if e.location != nil && time.Since(status.at) > locationPatience {
		return fmt.Errorf("the bodies in %v have not answered for %v", e.location, locationPatience)
	}
	return status.err
}

// newFileName returns a name for a body's file, or the empty name if bodies go into Redis. Every replica can read those.
func (e *externalBodies) newFileName() (string, error) {
	if e.location == nil {
		return "", nil
	}
	return location.NewFileName(e.status.Load().record.id()), e.check()
}

// openFile opens the file of a body, which has the given sums. Its error wraps [blob.ErrNoObject] only if the body is surely lost.
func (e *externalBodies) openFile(ctx context.Context, name string, sums []byte) (io.ReadCloser, int64, error) {
	if e.location == nil {
		return nil, 0, errors.New("the body is kept outside Redis, and this replica has no `bodies`")
	}
	r, err := newVerifyingReader(e.location.Describe(name), sums, location.BlockSize)
	if err != nil {
		return nil, 0, err
	}
	if r.blockSource, err = e.location.OpenFile(ctx, name, r.size); err != nil {
		return nil, 0, err
	}
	return r, r.size, nil
}

func (e *externalBodies) close() error {
	if e.location == nil {
		return nil
	}
	return e.location.Close()
}
