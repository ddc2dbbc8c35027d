package phonerig

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// sync serves `adb push` and `adb pull`. A request is four letters, a length, and that many bytes.
func (p *Phone) sync(s *stream) {
	for {
		kind, length, err := readRequest(s)
		name := make([]byte, min(length, 4096))
		if _, nameErr := io.ReadFull(s, name); err != nil || nameErr != nil {
			return
		}
		path := p.local(string(name))
		switch kind {
		case "STAT":
			reply(s, kind, nil, stat(path)...)
		case "SEND":
			err = p.receive(s, path)
		case "RECV":
			err = sendFile(s, path)
		default:
			return
		}
		if err != nil {
			reply(s, "FAIL", []byte(err.Error()), uint32(len(err.Error())))
			return
		}
	}
}

func readRequest(s *stream) (kind string, length uint32, err error) {
	var head [8]byte
	_, err = io.ReadFull(s, head[:])
	return string(head[:4]), binary.LittleEndian.Uint32(head[4:]), err
}

func reply(s *stream, kind string, data []byte, words ...uint32) {
	head, _ := binary.Append([]byte(kind), binary.LittleEndian, words)
	_, _ = s.Write(append(head, data...)) // the next read fails too
}

// stat returns the mode, size and time of a file, or zeros.
func stat(path string) []uint32 {
	const folder, file = 0o040000, 0o100000
	info, err := os.Stat(path)
	if err != nil {
		return make([]uint32, 3)
	}
	kind := uint32(file)
	if info.IsDir() {
		kind = folder
	}
	return []uint32{kind | uint32(info.Mode().Perm()), uint32(info.Size()), uint32(info.ModTime().Unix())}
}

// receive serves a push. The request names the file as PATH,MODE.
func (p *Phone) receive(s *stream, pathAndMode string) error {
	var content bytes.Buffer
	for {
		kind, length, err := readRequest(s)
		if kind == "DONE" {
			break
		}
		if err != nil {
			return err
		}
		if _, err := io.CopyN(&content, s, int64(length)); err != nil {
			return err
		}
	}
	comma := strings.LastIndexByte(pathAndMode, ',')
	mode, err := strconv.ParseUint(pathAndMode[comma+1:], 0, 32)
	path := filepath.Clean(pathAndMode[:max(comma, 0)])
	if err != nil || !strings.HasPrefix(path, p.root+"/") {
		return errors.New("couldn't create file: Read-only file system")
	}
	if p.Profile.FullDisk {
		return errors.New("write failed: No space left on device")
	}
	if err := writeProgram(path, content.Bytes(), fs.FileMode(mode).Perm()); err != nil {
		return err
	}
	reply(s, "OKAY", nil, 0)
	return nil
}

// writeProgram writes a file while this process cannot fork. A child would hold the file open for
// writing, and Linux refuses to run such a file.
func writeProgram(path string, content []byte, mode fs.FileMode) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, mode))
}

// sendFile serves a pull.
func sendFile(s *stream, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(content, 64<<10) {
		reply(s, "DATA", chunk, uint32(len(chunk)))
	}
	reply(s, "DONE", nil, 0)
	return nil
}
