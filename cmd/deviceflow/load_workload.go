package main

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/replay"
	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/visit"
)

// maxTable limits a table of devices or of profiles, in bytes.
const maxTable = 1 << 30

// workloadFlags say what a load test sends, and from which devices.
type workloadFlags struct {
	request                         visit.Request
	body, payload, scenario, replay string
	data, protos, importPaths       []string
	devices                         string
	ownConnections                  bool
	network                         networkFlags
}

// requestFlags describe one request, and so have no place beside a scenario or a replay.
var requestFlags = []string{"method", "body", "data", "body-size", "raw", "one-way", "payload", "payload-field", "chunk"}

func (f *workloadFlags) add(set *pflag.FlagSet) {
	r := &f.request
	set.StringVarP(&r.Method, "method", "X", "", "the HTTP `method` (default: POST with a body, otherwise GET)")
	set.StringArrayVarP(&r.Headers, "header", "H", nil, "a `header` such as \"X-Device-Id: {{.Device}}\"; may be repeated")
	set.Func("body", "send this `file` as the body, or standard input for -; for gRPC, JSON or one encoded message", once(&f.body))
	set.StringArrayVarP(&f.data, "data", "d", nil, "or this `text`, or @FILE; several are joined with &, as in curl")
	set.Var(sizeValue{(*flow.Size)(&r.BodySize)}, "body-size", "or this many random bytes, such as 33KB; for gRPC, they are the payload")
	set.BoolVar(&r.Raw, "raw", false, "send the body as it is: it is no template, and no JSON to encode for gRPC")
	set.BoolVar(&r.HTTP2, "http2", false, "send plain requests in HTTP/2")
	set.BoolVar(&r.OneWay, "one-way", false, "wait for no answer to a WebSocket's message, but for a pong")

	set.StringArrayVar(&f.protos, "proto", nil, "a .proto `file` with the gRPC method (default: ask the server); may be repeated")
	set.StringArrayVar(&f.importPaths, "import-path", nil, "a `folder` with the files that it imports; may be repeated")
	set.Func("payload", "send this `file` in a gRPC request's field of bytes", once(&f.payload))
	set.StringVar(&r.PayloadField, "payload-field", "", "that field's `path`, if there are several")
	set.Var(sizeValue{(*flow.Size)(&r.Chunk)}, "chunk", "how much of the payload each message of a client stream has (default 1MiB)")

	set.Func("scenario", "make each message a visit with the steps in this `file`", once(&f.scenario))
	set.Func("replay", "send the requests in this `file` to the URL: a recording, a HAR file or an access log", once(&f.replay))
	set.Func("devices", "`N` devices take turns, or those in a CSV file (default: one for each message of a round)", once(&f.devices))
	set.BoolVar(&f.ownConnections, "own-connections", false, "give each device its own connection, which it keeps between its visits")
	f.network.add(set)

	set.StringVar(&r.TLS.CA, "ca", "", "trust the CAs in this `file`, in place of the system's")
	set.StringVar(&r.TLS.Cert, "cert", "", "present the client certificate in this `file`")
	set.StringVar(&r.TLS.Key, "key", "", "with the key in this `file`")
	set.StringVar(&r.TLS.ServerName, "server-name", "", "the `name` to ask for in TLS (default: the Host header's, else the URL's)")
	set.BoolVarP(&r.TLS.Insecure, "insecure", "k", false, "accept any certificate")
}

// once sets a flag whose second value would silently take the place of the first.
func once(value *string) func(string) error {
	return func(text string) error {
		if *value != "" {
			return errors.New("give it only once")
		}
		*value = text
		return nil
	}
}

// read fills in a plan's workload and its number of devices. It reads all the files that the flags name, but for the profiles.
func (f *workloadFlags) read(cmd *cobra.Command, args []string, plan *visit.Plan) (err error) {
	if err := f.checkKind(cmd.Flags(), args); err != nil {
		return err
	}
	w := &plan.Workload
	w.Request, w.OwnConnections = f.request, f.ownConnections
	if len(args) > 0 {
		w.Request.URL = args[0]
	}
	if err := f.readBody(cmd.InOrStdin(), &w.Request); err != nil {
		return err
	}
	if f.payload != "" {
		if w.Request.Payload, err = strict.ReadFile(f.payload, target.MaxBody, "a payload"); err != nil {
			return err
		}
	}
	if f.replay != "" {
		w.Replay = &visit.Replay{File: visit.File{Name: f.replay}, ByDevice: true}
		if w.Replay.Data, err = strict.ReadFile(f.replay, replay.MaxFile, "a file to replay"); err != nil {
			return err
		}
	}
	if f.scenario != "" {
		if w.Scenario, err = scenario.Read(f.scenario); err != nil {
			return err
		}
		f.protos, f.importPaths = append(f.protos, w.Scenario.Protos...), append(f.importPaths, w.Scenario.ImportPaths...)
	}
	if len(f.importPaths) > 0 && len(f.protos) == 0 {
		return usagef("--import-path needs --proto")
	}
	if w.Descriptors, err = protos.Compile(cmd.Context(), f.protos, f.importPaths); err != nil {
		return err
	}
	return f.readDevices(plan)
}

// checkKind makes sure that the flags describe one of a request, a scenario and a replay.
func (f *workloadFlags) checkKind(set *pflag.FlagSet, args []string) error {
	switch i := slices.IndexFunc(requestFlags, set.Changed); {
	case f.scenario != "" && f.replay != "":
		return usagef("give --scenario or --replay, not both")
	case f.replay != "" && len(args) == 0:
		return usagef("--replay needs the URL to send to; it never uses the hosts in the file")
	case f.scenario == "" && len(args) == 0:
		return usagef("give a URL, or --scenario FILE")
	case i >= 0 && (f.scenario != "" || f.replay != ""):
		return usagef("--%s describes one request, and %s has requests of its own", requestFlags[i], cmp.Or(f.scenario, f.replay))
	}
	return nil
}

func (f *workloadFlags) readDevices(plan *visit.Plan) (err error) {
	if f.devices == "" {
		return nil
	}
	if plan.Devices, err = strconv.Atoi(f.devices); err == nil {
		return nil
	}
	if _, err := os.Stat(f.devices); err != nil {
		return usagef("--devices: %.100q is neither a whole number nor a file", f.devices)
	}
	plan.Devices = 0
	plan.Workload.Table, err = readTable(f.devices)
	return err
}

func readTable(path string) (*visit.File, error) {
	data, err := strict.ReadFile(path, maxTable, "a table")
	return &visit.File{Name: path, Data: data}, err
}

// readNetwork fills in the links and the profiles, from the flags and from the flow file, if there is one.
func (f *workloadFlags) readNetwork(file string, maxFile flow.Size, w *visit.Workload) (err error) {
	var config flow.Config
	if file != "" {
		if config, err = flow.Load(file, maxFile); err != nil {
			return err
		}
		if config.Profiles != "" && !filepath.IsAbs(config.Profiles) {
			config.Profiles = filepath.Join(filepath.Dir(file), config.Profiles)
		}
	}
	if err := f.network.apply(&config); err != nil {
		return err
	}
	w.Network = config.Network
	if config.Profiles != "" {
		w.Profiles, err = readTable(cmp.Or(f.network.profiles, config.Profiles))
	}
	return err
}

// readBody fills in the request's body and content type, from --data or --body.
func (f *workloadFlags) readBody(stdin io.Reader, r *visit.Request) error {
	parts, flag := f.data, "--data"
	if f.body != "" && parts != nil {
		return usagef("give --body or --data, not both")
	}
	if f.body != "" {
		parts, flag = []string{"@" + f.body}, "--body"
	}
	protocol, _ := target.Describe(r.URL)
	for i, part := range parts {
		text, contentType, err := readPart(stdin, part)
		if err != nil {
			return usagef("%s: %w", flag, err)
		}
		switch {
		case i == 0:
			r.Body, r.ContentType = text, contentType
		case protocol == target.GRPC: // Each is a message of a stream.
			r.Body = slices.Concat(r.Body, []byte("\n"), text)
		case protocol != target.HTTP || strings.Contains(r.ContentType+contentType, "json"):
			return usagef("several --data are joined with & into a form, which would spoil these; give one")
		default:
			r.Body, r.ContentType = slices.Concat(r.Body, []byte("&"), text), target.FormType
		}
	}
	return nil
}

// readPart returns the text of one --data, and its content type. As in curl, @FILE is a file's contents and @- is standard input.
func readPart(source io.Reader, part string) (text []byte, contentType string, _ error) {
	path, isFile := strings.CutPrefix(part, "@")
	if !isFile {
		return []byte(part), target.TypeOfText(part), nil
	}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, "", err
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, target.MaxBody+1)) // The extra byte shows that a body is too large.
	return text, mime.TypeByExtension(filepath.Ext(path)), err
}
