package redis

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/simdc/deviceflow/internal/pki"
)

// PasswordVariable names the environment variable that gives the password, if the URL has none.
const PasswordVariable = "DEVICEFLOW_REDIS_PASSWORD"

// Options say where a Redis is and how to use it. [ParseURL] makes them.
type Options struct {
	// AcceptLoss lets acknowledged messages be kept in a Redis that can lose them.
	AcceptLoss bool
	// Bodies is a folder that all replicas share, or an S3 bucket as [blob.Open] takes it. If it is set, large bodies are
	// kept there, and Redis has only references to them.
	Bodies string

	client      redis.UniversalOptions
	prefix      string
	secretFiles []string
	// waitReplicas is how many of Redis's replicas must confirm a durable write, or autoReplicas.
	waitReplicas int
}

// autoReplicas is the default of wait_replicas: wait for the replicas that each master has.
const autoReplicas = -1

// String names the servers, and never a password.
func (o *Options) String() string { return "Redis at " + strings.Join(o.client.Addrs, ",") }

// SecretFiles returns the paths that the URL gives for a password and a key. Either may be empty.
func (o *Options) SecretFiles() []string { return o.secretFiles }

// ParseURL reads an address of one of these forms, with rediss in place of redis for TLS:
//
//	redis://[user:password@]host[:port][/db]
//	redis+cluster://[user:password@]host[:port],host[:port]...
//	redis+sentinel://[user:password@]host[:port],host[:port].../master[/db]
//
// docs/redis.md lists the query's options. Errors never quote the URL, which may hold a password.
func ParseURL(text string) (*Options, error) {
	scheme, rest, _ := strings.Cut(text, ":")
	rest, hasSlashes := strings.CutPrefix(rest, "//")
	base, mode, _ := strings.Cut(strings.ToLower(scheme), "+")
	knownBase := base == "redis" || base == "rediss"
	knownMode := mode == "" || mode == "cluster" || mode == "sentinel"
	if !knownBase || !knownMode {
		return nil, fmt.Errorf("must be a folder, or begin with redis://, rediss://, redis+cluster:// or redis+sentinel://, "+
			"not %s://", scheme)
	}
	// net/url takes one host, so the list of hosts, rest[start:end], is set aside first.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	u, err := url.Parse("redis://" + rest[:start] + "host" + rest[end:])
	if !hasSlashes || err != nil || hasUnescapedPassword(u) {
		return nil, errors.New("is not a well-formed URL; percent-encode any of / ? # @ % in the password, " +
			"or put it in " + PasswordVariable)
	}

	o := &Options{prefix: "deviceflow", client: baseOptions()}
	o.client.Username = u.User.Username()
	o.client.IsClusterMode = mode == "cluster"
	if o.client.IsClusterMode {
		o.client.PoolSize /= 4 // Each node has a pool, and all must fit in the few hundred files kept for the store.
	}
	password, _ := u.User.Password()
	o.client.Password = cmp.Or(password, os.Getenv(PasswordVariable))
	if base == "rediss" {
		o.client.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if err := o.readHosts(mode, rest[start:end]); err != nil {
		return o, err
	}
	if err := o.readPath(mode, u.Path); err != nil {
		return o, err
	}
	return o, o.readQuery(u.RawQuery)
}

// hasUnescapedPassword reports whether the end of a password seems to have been taken for another part of a URL.
func hasUnescapedPassword(u *url.URL) bool {
	return u.Fragment != "" || strings.Contains(u.Path, "@") || strings.Contains(u.RawQuery, "@")
}

func baseOptions() redis.UniversalOptions {
	return redis.UniversalOptions{
		Protocol:                 2,
		PoolSize:                 128, // One sync serves the chunks of many bodies, and each needs a connection.
		DialTimeout:              callTimeout,
		DialerRetries:            1,
		ReadTimeout:              callTimeout,
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

func (o *Options) readHosts(mode, list string) error {
	defaultPort := "6379"
	if mode == "sentinel" {
		defaultPort = "26379"
	}
	for address := range strings.SplitSeq(list, ",") {
		host := url.URL{Host: address}
		port := cmp.Or(host.Port(), defaultPort)
		_, err := strconv.ParseUint(port, 10, 16)
		colonWithoutPort := host.Port() == "" && strings.Count(address, ":") == 1
		if err != nil || host.Hostname() == "" || colonWithoutPort {
			return errors.New("needs hosts of the form name or name:port")
		}
		o.client.Addrs = append(o.client.Addrs, net.JoinHostPort(host.Hostname(), port))
	}
	if mode == "" && len(o.client.Addrs) > 1 {
		return errors.New("has several hosts, so it must begin with redis+cluster:// or redis+sentinel://")
	}
	return nil
}

func (o *Options) readPath(mode, path string) (err error) {
	db := strings.Trim(path, "/")
	if mode == "sentinel" {
		o.client.MasterName, db, _ = strings.Cut(db, "/")
		if o.client.MasterName == "" {
			return errors.New("needs the master's name after the hosts, as in redis+sentinel://a,b,c/mymaster")
		}
	}
	o.client.DB, err = strconv.Atoi(cmp.Or(db, "0"))
	if err != nil || o.client.DB < 0 {
		return errors.New("can end only in the number of a database, as in redis://host/0")
	}
	if mode == "cluster" && o.client.DB != 0 {
		return errors.New("cannot name a database, because a cluster has one; use ?prefix= instead")
	}
	return nil
}

func (o *Options) readQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return errors.New("has a query that is not well formed")
	}
	var caFile, certFile, keyFile, passwordFile string
	acceptLoss, waitReplicas := "false", "auto"
	known := map[string]*string{
		"prefix": &o.prefix, "accept_loss": &acceptLoss, "wait_replicas": &waitReplicas,
		"ca_file": &caFile, "cert_file": &certFile, "key_file": &keyFile, "password_file": &passwordFile,
		"sentinel_username": &o.client.SentinelUsername, "sentinel_password": &o.client.SentinelPassword,
	}
	for name := range query {
		if known[name] == nil {
			return fmt.Errorf("has an unknown option %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		*known[name] = query.Get(name)
	}
	if o.AcceptLoss, err = strconv.ParseBool(acceptLoss); err != nil {
		return errors.New("needs accept_loss to be true or false")
	}
	o.waitReplicas = autoReplicas
	if waitReplicas != "auto" {
		o.waitReplicas, err = strconv.Atoi(waitReplicas)
		if err != nil || o.waitReplicas < 0 {
			return errors.New("needs wait_replicas to be a count, or auto")
		}
	}
	if o.prefix == "" || strings.ContainsAny(o.prefix, "{}") {
		return errors.New("needs a prefix that is not empty and has no braces")
	}
	o.secretFiles = []string{passwordFile, keyFile}
	if passwordFile != "" {
		password, err := os.ReadFile(passwordFile)
		if err != nil {
			return fmt.Errorf("password_file: %w", err)
		}
		o.client.Password = strings.TrimSpace(string(password))
	}
	return o.loadCertificates(caFile, certFile, keyFile)
}

func (o *Options) loadCertificates(caFile, certFile, keyFile string) (err error) {
	if config := o.client.TLSConfig; config != nil {
		config.RootCAs, config.Certificates, err = pki.Load("ca_file", caFile, certFile, keyFile)
	} else if caFile+certFile+keyFile != "" {
		err = errors.New("names certificates, so it must begin with rediss")
	}
	return err
}
