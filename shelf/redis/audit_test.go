package redis_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

const noConfig = `rename-command CONFIG ""`

func TestAudit(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		lines []string
		want  string
	}{
		"safe":                 {nil, "<nil>"},
		"in memory":            {[]string{"appendonly no", "appendfsync no"}, "`appendfsync always`, `appendonly yes`"},
		"syncing every second": {[]string{"appendfsync everysec"}, "Set `appendfsync always` in"},
		"pausing its syncs":    {[]string{"no-appendfsync-on-rewrite yes"}, "Set `no-appendfsync-on-rewrite no` in"},
		"evicting":             {[]string{"maxmemory-policy allkeys-lru"}, "Set `maxmemory-policy noeviction` in"},
		"safe without CONFIG":  {[]string{noConfig}, "<nil>"},
		"without CONFIG":       {[]string{noConfig, "appendonly no"}, "Set `appendonly yes` in"},
		"without INFO":         {[]string{"user default on nopass ~* &* +@all -@dangerous"}, "the command INFO"},
	} {
		url := redisrig.Start(t, test.lines...).URL()
		r := open(t, url)
		for _, err := range []error{r.Audit(t.Context()), r.CheckDurable(), r.add("x")} {
			if !strings.Contains(fmt.Sprint(err), test.want) || err != nil && !errors.Is(err, shelf.ErrUnsafe) {
				t.Errorf("%s: got %v, want %s", name, err, test.want)
			}
		}
		_, ticketErr := r.appender.Append(&shelf.Message{Kind: shelf.Ticket})
		accepting := open(t, url+"?accept_loss=true")
		if err := errors.Join(r.Check(), ticketErr, accepting.Audit(t.Context()), accepting.add("x")); err != nil {
			t.Errorf("%s: what needs no durability was refused: %v", name, err)
		}
	}
}

func TestARedisThatComesBackUnsafeIsRefused(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t, noConfig)
	r := open(t, server.URL())
	restart := func(line string) {
		server.Kill()
		server.Reconfigure(line)
		server.Restart()
	}
	expect.Must(0, r.add("x"))

	restart("appendonly no")
	expect.Until(t, "the store knows why it refuses", func() bool {
		err := r.add("x")
		if err == nil {
			t.Fatal("a message was accepted")
		}
		return errors.Is(err, shelf.ErrUnsafe)
	})
	err := blob.Write(t.Context(), r.shelf.Bodies(), "body", []byte("large"))
	if !errors.Is(err, shelf.ErrUnsafe) {
		t.Errorf("a large body gave %v", err)
	}

	restart("appendonly yes")
	r.awaitAccepted(t)
}

// No probe need come between the new connection and the write.
func TestTheFirstWriteOnANewConnectionIsAudited(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	for range 5 {
		r.awaitAccepted(t)
		server.Do("config", "set", "appendfsync", "no")
		server.Do("client", "kill", "type", "normal")
		if r.add("x") == nil {
			t.Fatal("a message was accepted")
		}
		server.Do("config", "set", "appendfsync", "always")
	}
}
