package flow

import (
	"log/slog"

	"github.com/simdc/deviceflow/internal/recording"
)

// beginRecording returns nil if the path is empty.
func beginRecording(path string, log *slog.Logger) (*recording.Writer, error) {
	if path == "" {
		return nil, nil
	}
	w, err := recording.Create(path, log)
	if err == nil {
		log.Warn("recording each HTTP request and gRPC call, credentials included; MQTT, WebSockets and plain TCP are not recorded",
			"file", path)
	}
	return w, err
}
