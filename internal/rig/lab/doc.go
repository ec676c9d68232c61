// Package lab runs tests against a real Linux kernel with Soft-RoCE, in QEMU.
//
// A test package hands its TestMain to [Main], which moves it into network,
// PID and mount namespaces of its own. There the test process is the host,
// 192.0.2.1 and 2001:db8::1, on a bridge that it shares with its guests:
//
//	func TestMain(m *testing.M) { lab.Main(m, lab.Options{}) }
//
//	var guest = lab.Shared(lab.Config{})
//
//	func TestPingpong(t *testing.T) {
//		g := guest(t)
//		server := g.Start(t, lab.Command("ibv_rc_pingpong", "-g", "1"))
//		server.AwaitListen(t, 18515)
//		lab.Host().Run(t, lab.Build(t, lab.Program{Package: "./client"}), g.IPv4.String())
//		server.Success(t)
//	}
//
// Tests that use it carry the build tag "lab". See docs/lab.md.
package lab
