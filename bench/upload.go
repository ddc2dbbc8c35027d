//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	noiseSize    = 16 << 20
	pieceSize    = 1_000_000
	serialHeader = "Upload-Serial"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A digest stands for a body.
type digest struct {
	serial string
	size   int64
	crc    uint32
}

// An upload is a body that is never whole anywhere: a series of pieces from random places in one
// file of noise. The kernel sends those without a copy, and their checksum is known beforehand,
// so the load's core has less to do than the proxy's.
type upload struct {
	digest
	noise   string // the file's path
	offsets []int64
}

// planUploads returns n different uploads of size bytes, which is a multiple of pieceSize.
func (l *lab) planUploads(n, size int) ([]upload, error) {
	noise, path := make([]byte, noiseSize), filepath.Join(l.root, "noise")
	rand.Read(noise)
	uploads := make([]upload, n)
	for i := range uploads {
		u := upload{digest: digest{serial: fmt.Sprint(i), size: int64(size)}, noise: path}
		for range size / pieceSize {
			offset := mathrand.Int64N(noiseSize - pieceSize)
			u.offsets = append(u.offsets, offset)
			u.crc = crc32.Update(u.crc, castagnoli, noise[offset:][:pieceSize])
		}
		uploads[i] = u
	}
	return uploads, os.WriteFile(path, noise, 0o600)
}

// send POSTs u to the flow floodID, on a connection of its own.
func (u upload) send(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	writeErr := u.write(conn, address)
	if writeErr != nil {
		_ = conn.SetReadDeadline(time.Now().Add(time.Second)) // a refusal, if one came, says more
	}
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return errors.Join(writeErr, err)
	}
	defer answer.Body.Close()
	if text, _ := io.ReadAll(answer.Body); answer.StatusCode/100 != 2 {
		return fmt.Errorf("upload %s was answered %s: %s", u.serial, answer.Status, text)
	}
	return writeErr
}

func (u upload) write(conn net.Conn, host string) error {
	noise, err := os.Open(u.noise)
	if err != nil {
		return err
	}
	defer noise.Close()
	const head = "POST %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nContent-Length: %d\r\n\r\n"
	if _, err := fmt.Fprintf(conn, head, pathOf(floodID), host, serialHeader, u.serial, u.size); err != nil {
		return err
	}
	for _, offset := range u.offsets {
		if _, err := noise.Seek(offset, io.SeekStart); err != nil {
			return err
		}
		if _, err := io.CopyN(conn, noise, pieceSize); err != nil {
			return err
		}
	}
	return nil
}

// A checker is a cloud service that keeps only the digest of each body.
type checker struct {
	address string
	server  *http.Server
	digests chan digest
}

// startChecker has room for the digests of n uploads, and as many repeats.
func startChecker(n int) (*checker, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	c := &checker{address: listener.Addr().String(), digests: make(chan digest, 2*n)}
	c.server = &http.Server{Handler: c}
	go func() { _ = c.server.Serve(listener) }() // a failure shows as uploads that never arrive
	return c, nil
}

func (c *checker) close() { _ = c.server.Close() }

func (c *checker) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	sum := crc32.New(castagnoli)
	size, _ := io.CopyBuffer(sum, r.Body, make([]byte, 256<<10)) // a failure shows in the size
	select {
	case c.digests <- digest{r.Header.Get(serialHeader), size, sum.Sum32()}:
	case <-r.Context().Done():
	}
}

// expect returns once each upload has arrived as it was sent. Anything else is an error.
func (c *checker) expect(ctx context.Context, uploads []upload) error {
	missing := map[digest]bool{}
	for _, u := range uploads {
		missing[u.digest] = true
	}
	for len(missing) > 0 {
		select {
		case d := <-c.digests:
			if !missing[d] {
				return fmt.Errorf("an upload arrived altered, or twice: %+v", d)
			}
			delete(missing, d)
		case <-ctx.Done():
			return fmt.Errorf("%d uploads have not arrived: %w", len(missing), ctx.Err())
		}
	}
	return nil
}
