package host

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	maxLine     = 64 << 10 // a longer one is logged in parts
	maxLastWord = 300
)

// logWriter turns what a plugin prints into log records.
type logWriter struct {
	logger *slog.Logger
	level  slog.Level // of lines that are not records

	mu      sync.Mutex
	partial []byte
	last    string // the line that best tells why the plugin ended
	crashed bool
}

func (w *logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for line := range bytes.Lines(p) {
		w.partial = append(w.partial, line...)
		if line[len(line)-1] == '\n' || len(w.partial) >= maxLine {
			w.emit()
		}
	}
	return len(p), nil
}

// lastWords logs an unfinished line, and returns the line that tells most.
func (w *logWriter) lastWords() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.emit()
	return w.last
}

func (w *logWriter) emit() {
	line := strings.TrimRight(string(w.partial), "\r\n")
	w.partial = w.partial[:0]
	if strings.TrimSpace(line) == "" {
		return
	}
	if level, message, attrs, ok := parseRecord(line); ok {
		w.logger.LogAttrs(context.Background(), level, message, attrs...)
		return
	}
	if !w.crashed { // after which come only stack traces
		w.last = line[:min(len(line), maxLastWord)]
		w.crashed = strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") || strings.HasPrefix(line, "SIG")
	}
	w.logger.Log(context.Background(), w.level, line)
}

// parseRecord reads a line of slog's JSON handler.
func parseRecord(line string) (level slog.Level, message string, attrs []slog.Attr, ok bool) {
	var fields map[string]any
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return 0, "", nil, false
	}
	name, _ := fields[slog.LevelKey].(string)
	message, ok = fields[slog.MessageKey].(string)
	if !ok || level.UnmarshalText([]byte(name)) != nil {
		return 0, "", nil, false
	}
	for _, key := range []string{slog.LevelKey, slog.MessageKey, slog.TimeKey} {
		delete(fields, key)
	}
	return level, message, attrsOf(fields), true
}

func attrsOf(fields map[string]any) (attrs []slog.Attr) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if group, ok := fields[key].(map[string]any); ok {
			attrs = append(attrs, slog.GroupAttrs(key, attrsOf(group)...))
		} else {
			attrs = append(attrs, slog.Any(key, fields[key]))
		}
	}
	return attrs
}
