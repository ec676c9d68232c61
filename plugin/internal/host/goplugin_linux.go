package host

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	gorunner "github.com/hashicorp/go-plugin/runner"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/verbena/verbena/plugin/internal/protocol"
)

// link is go-plugin's client of one process, with what it takes to keep that to one
// connection and to free it.
type link struct {
	*goplugin.Client
	runner *runner
	dialed atomic.Bool
	conns  sync.Map // *grpc.ClientConn → nil
}

func newLink(config Config, r *runner) *link {
	l := &link{runner: r}
	l.Client = goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig: protocol.Handshake, Plugins: protocol.Plugins(nil), AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		Logger: hclog.NewNullLogger(), SyncStdout: &r.relayedStdout, SyncStderr: &r.relayedStderr,
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: socketParent()},
		// These come after go-plugin's own options, and so replace them.
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithContextDialer(l.dial),
			grpc.WithIdleTimeout(0), // the connection cannot be made again
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: config.Timeout}),
			grpc.WithStreamInterceptor(l.noteConn),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(protocol.MaxMessage)),
		},
		RunnerFunc: func(_ hclog.Logger, cmd *exec.Cmd, dir string) (gorunner.Runner, error) {
			r.env = slices.DeleteFunc(cmd.Env, isInheritedSetting)
			r.dir = dir
			return r, nil
		},
	})
	return l
}

// dial connects once. gRPC dials again for any call after a crash, such as that of
// go-plugin's Kill, and by then the path is free for any user to take.
func (l *link) dial(ctx context.Context, _ string) (net.Conn, error) {
	if l.dialed.Swap(true) {
		return nil, errors.New("the plugin does not listen")
	}
	return new(net.Dialer).DialContext(ctx, "unix", l.runner.address)
}

// noteConn learns of each ClientConn from the streams that go-plugin opens on it at
// once. If the plugin has ended by then, go-plugin forgets it without closing it.
func (l *link) noteConn(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	l.conns.LoadOrStore(conn, nil)
	return open(ctx, desc, conn, method, options...)
}

// free is for a process that has ended.
func (l *link) free() {
	l.Kill()
	for conn := range l.conns.Range {
		_ = conn.(*grpc.ClientConn).Close() // fails if Kill has closed it
	}
	l.runner.relayedStdout.lastWords()
	l.runner.relayedStderr.lastWords()
}

// socketParent returns the temporary directory, if a socket in it can be named: its
// address has room for the names that go-plugin adds, and is one field of the
// handshake's one line. It is absolute, since the plugin may change its directory,
// and a leading @ would make a socket that has no permissions.
func socketParent() string {
	const added = len("/plugin-dir4294967295/plugin4294967295")
	dir, err := filepath.Abs(os.TempDir())
	if err != nil || len(dir)+added >= len(unix.RawSockaddrUnix{}.Path) || strings.ContainsAny(dir, "|\n") {
		return "/tmp"
	}
	return dir
}

// isInheritedSetting reports whether a variable is one that go-plugin obeys in the
// plugin and does not set for it here. A host that is itself a plugin has them.
func isInheritedSetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "PLUGIN_CLIENT_CERT" || name == "PLUGIN_MULTIPLEX_GRPC" || name == goplugin.EnvUnixSocketGroup
}
