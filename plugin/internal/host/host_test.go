package host

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/plugin/internal/protocol"
)

func TestRingLayoutMismatchNamesBoth(t *testing.T) {
	err := checkDescription(&protocol.DescribeReply{Driver: "acme", RingLayout: 5})
	assert.ErrorIs(t, err, ErrVersion)
	assert.ErrorContains(t, err, "ring layout version 5, and this program has version 1")
}

func TestALaterPluginMustAgreeOnTheHostsVersion(t *testing.T) {
	for minor := range uint32(2) {
		assert.NoError(t, checkDescription(&protocol.DescribeReply{Driver: "acme", RingLayout: 1, MinorVersion: minor}))
	}
	err := checkDescription(&protocol.DescribeReply{Driver: "acme", RingLayout: 1, MinorVersion: 9})
	assert.ErrorIs(t, err, ErrVersion)
	assert.ErrorContains(t, err, "version 1.9, and this program has version 1.1")
}

func TestLastWordsAreThoseOfTheCrash(t *testing.T) {
	w := logWriter{logger: slog.New(slog.DiscardHandler)}
	for _, part := range []string{"starting\r\npan", "ic: oops\n\ngoroutine 1:\n", "main.main()"} {
		_, err := w.Write([]byte(part))
		require.NoError(t, err)
	}
	assert.Equal(t, "panic: oops", w.lastWords())
}

func TestEndlessLineIsNotKept(t *testing.T) {
	w := logWriter{logger: slog.New(slog.DiscardHandler)}
	for range 100 {
		_, err := w.Write(make([]byte, 4096))
		require.NoError(t, err)
		require.Less(t, len(w.partial), maxLine)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("1|1|unix|/run/plugin|grpc|\n")
	f.Add(`{"level":"WARN+1","msg":"hot\n","fan":{"rpm":1e400}}` + "\n\x1b[2J")
	f.Fuzz(func(t *testing.T, output string) {
		if err := checkHandshake(output); err != nil {
			require.NotContains(t, err.Error(), "\x1b")
		}
		var logged bytes.Buffer
		w := logWriter{logger: slog.New(slog.NewTextHandler(&logged, nil))}
		_, err := w.Write([]byte(output))
		require.NoError(t, err)
		require.LessOrEqual(t, len(w.lastWords()), maxLastWord)
		require.LessOrEqual(t, strings.Count(logged.String(), "\n"), strings.Count(output, "\n")+1, "at most one record for a line")
	})
}
