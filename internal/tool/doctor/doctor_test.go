package doctor_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/sysfstest"
	"github.com/verbena/verbena/internal/tool/doctor"
	"github.com/verbena/verbena/registry"
	verbs "github.com/verbena/verbena/verbs/driver"
)

const port = sysfstest.Port

// patient is a host that is healthy until a test changes it.
type patient struct {
	tree     sysfstest.Tree
	nodes    map[string]error
	addr     string
	device   string // $VERBENA_DEVICE
	claims   []registry.Info
	offers   []iface.Offer
	openFail error

	receiveLimit int
	segmenting   []string
}

func healthy() *patient {
	p := &patient{
		tree: sysfstest.RXE(), nodes: map[string]error{}, addr: "192.0.2.2",
		claims: []registry.Info{{Name: "rxe0", Hardware: true}, {Name: "soft"}},
		offers: []iface.Offer{verbs.Def.Offer(iface.V(1, 0), &verbs.Table{})},

		receiveLimit: 4 << 20,
	}
	p.memlock("unlimited", "0")
	return p
}

func (p *patient) memlock(limit, caps string) {
	p.tree["proc/self/limits"] = "Max locked memory " + limit + " " + limit + " bytes"
	p.tree["proc/self/status"] = "CapEff:\t" + caps
}

func (p *patient) examine(t *testing.T) doctor.Report {
	t.Setenv("VERBENA_DEVICE", p.device)
	drivers := new(registry.Registry)
	require.NoError(t, drivers.Register(registry.Driver{
		Name:    "test",
		Devices: func(context.Context) ([]registry.Info, error) { return p.claims, nil },
		Open: func(_ context.Context, name string) (*registry.Device, error) {
			set := iface.NewSet(nil, p.offers...)
			return registry.NewDevice(registry.Info{Name: name, Hardware: name == "rxe0"}, set, set), p.openFail
		},
	}))
	root := sysfstest.Write(t, p.tree)
	return doctor.Examine(t.Context(), doctor.Host{
		Sysfs: root, Proc: filepath.Join(root, "proc"), Registry: drivers,
		TryNode:   func(path string) error { return p.nodes[filepath.Base(path)] },
		Addrs:     func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr(p.addr)}, nil },
		LinkAddrs: func(string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr(p.addr)}, nil },
		UID:       1000, ReceiveLimit: p.receiveLimit, Segmenting: p.segmenting,
	})
}

// holdsPort gives a user a socket on port 4791 of an address, which is in the form of /proc.
func (p *patient) holdsPort(addr, uid string) {
	p.tree["proc/thread-self/net/udp"] += "7: " + addr + ":12B7 00000000:0000 07 0:0 00:0 0 " + uid + " 0 99 2\n"
}

func (p *patient) becomesAdapter(modalias string) {
	delete(p.tree, "class/infiniband/rxe0/parent")
	p.tree["class/infiniband/rxe0/device/modalias"] = modalias
}

func TestEachTroubleIsFoundWithItsRemedy(t *testing.T) {
	infiniBand := func(state, phys string) func(*patient) {
		return func(p *patient) {
			p.tree[port+"link_layer"], p.tree[port+"state"], p.tree[port+"phys_state"] = "InfiniBand", state, phys
		}
	}
	iwarp := func(p *patient) { p.tree["class/infiniband/rxe0/node_type"] = "4: RNIC" }
	// Each want is "STATUS CHECK|part of the message|part of the remedy".
	for name, c := range map[string]struct {
		spoil func(*patient)
		want  []string
	}{
		"healthy":            {func(*patient) {}, nil},
		"healthy InfiniBand": {infiniBand("4: ACTIVE", "5: LinkUp"), nil},
		"no RDMA": {func(p *patient) { p.tree.Delete("class/"); p.claims = p.claims[1:] },
			[]string{"warn device|no RDMA device|rdma link add"}},
		"no device at all": {func(p *patient) { p.tree.Delete("class/"); p.claims = nil },
			[]string{"warn device||", "fail default|no such device|VERBENA_DEVICE"}},
		"adapter without its module": {func(p *patient) {
			p.tree["bus/pci/devices/b1/vendor"], p.tree["bus/pci/devices/b1/device"] = "0x15b3", "0x1017"
			p.tree["bus/pci/devices/b2/vendor"], p.tree["bus/pci/devices/b2/device"] = "0x8086", "0x1017"
		}, []string{"warn adapter|15b3:1017|modprobe mlx5_ib"}},
		"adapter with its module": {func(p *patient) {
			p.tree["bus/pci/devices/b1/vendor"], p.tree["bus/pci/devices/b1/device"] = "0x15b3", "0x1017"
			p.tree["class/infiniband/rxe0/device/modalias"] = "pci:v000015B3d00001017sv0"
		}, nil},
		"no ib_uverbs": {func(p *patient) { p.tree.Delete("class/infiniband_verbs") },
			[]string{"fail module|not loaded|modprobe ib_uverbs", "fail node|no uverbs node|modprobe ib_uverbs"}},
		"ancient kernel": {func(p *patient) { p.tree["class/infiniband_verbs/abi_version"] = "4" },
			[]string{"fail module|ABI version 4|Linux"}},
		"no rdma_ucm":   {func(p *patient) { p.tree.Delete("class/misc") }, []string{"warn module|by IP address|modprobe rdma_ucm"}},
		"healthy iWARP": {iwarp, nil},
		"iWARP without rdma_ucm": {func(p *patient) { iwarp(p); p.tree.Delete("class/misc") },
			[]string{"warn module||modprobe rdma_ucm", "fail iwarp|only through cm|rdma_ucm"}},
		"iWARP without an address": {func(p *patient) { iwarp(p); p.addr = "fe80::1" }, []string{"fail iwarp|eth0 has no IP address|dev eth0"}},
		"no ib_umad":               {func(p *patient) { p.tree.Delete("class/infiniband_mad") }, []string{"warn module|fabric|modprobe ib_umad"}},
		"node not passed in": {func(p *patient) { p.nodes["uverbs0"] = syscall.ENOENT },
			[]string{"fail node|does not exist|--device /dev/infiniband/uverbs0"}},
		"node for root only": {func(p *patient) { p.nodes["uverbs0"] = syscall.EACCES }, []string{"fail node|may not|chmod 666"}},
		"node denied":        {func(p *patient) { p.nodes["rdma_cm"] = syscall.EPERM }, []string{"warn node|control group|--device"}},
		"stale node":         {func(p *patient) { p.nodes["uverbs0"] = syscall.ENXIO }, []string{"fail node||make it again"}},
		"low memlock":        {func(p *patient) { p.memlock("8388608", "0") }, []string{"warn memlock|8 MiB|ulimit -l"}},
		"no memlock":         {func(p *patient) { p.memlock("0", "0") }, []string{"fail memlock|is 0|CAP_IPC_LOCK"}},
		"CAP_IPC_LOCK":       {func(p *patient) { p.memlock("0", "4000") }, nil},
		"link down":          {func(p *patient) { p.tree[port+"state"] = "1: DOWN" }, []string{"fail port|DOWN|ip link set eth0 up"}},
		"spare port down": {func(p *patient) { p.tree["class/infiniband/rxe0/ports/2/state"] = "1: DOWN" },
			[]string{"warn port|DOWN|cable"}},
		"no subnet manager":     {infiniBand("2: INIT", "5: LinkUp"), []string{"fail port|no subnet manager|opensm"}},
		"no cable":              {infiniBand("1: DOWN", "2: Polling"), []string{"fail port|Polling|cable"}},
		"disabled":              {infiniBand("1: DOWN", "3: Disabled"), []string{"fail port|Disabled|ibportstate -C rxe0 -P 1 -D 0 1 enable"}},
		"no address":            {func(p *patient) { delete(p.tree, port+"gids/1") }, []string{"warn gid|link-local|dev eth0"}},
		"no GID":                {func(p *patient) { p.tree.Delete(port + "gids") }, []string{"fail gid|no GID|ip address add"}},
		"RoCE v1":               {func(p *patient) { p.tree[port+"gid_attrs/types/1"] = "IB/RoCE v1" }, []string{"warn gid|RoCE v1|RoCE v2"}},
		"host's GIDs":           {func(p *patient) { p.addr = "10.0.0.1" }, []string{"warn gid|another network namespace|macvlan"}},
		"unclaimed":             {func(p *patient) { p.claims = p.claims[1:] }, []string{"fail driver|no driver|-tags ibverbs"}},
		"claimed without verbs": {func(p *patient) { p.offers = nil }, []string{"fail driver|no driver|-tags ibverbs"}},
		"fails to open": {func(p *patient) { p.openFail = errors.New("firmware is sulking") },
			[]string{"fail driver|sulking|dmesg", "fail default|sulking|"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := healthy()
			c.spoil(p)
			var troubles []doctor.Finding
			for _, f := range p.examine(t).Findings {
				require.Equal(t, f.Status != doctor.OK, f.Remedy != "", "%+v", f)
				if f.Status != doctor.OK {
					troubles = append(troubles, f)
				}
			}
			require.Len(t, troubles, len(c.want))
			for i, f := range troubles {
				want := strings.Split(c.want[i], "|")
				require.Equal(t, want[0], string(f.Status)+" "+f.Check)
				require.Contains(t, f.Message, want[1])
				require.Contains(t, f.Remedy, want[2])
			}
		})
	}
}

func TestWhatHindersTheUserspaceDeviceIsAWarningWhereThatIsUsed(t *testing.T) {
	const connectX, anyAddr, ownAddr = "pci:v000015B3d00001017sv0", "00000000", "020200C0"
	// Each want is "CHECK SUBJECT|part of the message|part of the remedy".
	for name, c := range map[string]struct {
		spoil func(*patient)
		want  string
	}{
		"nothing":                  {func(*patient) {}, ""},
		"an adapter":               {func(p *patient) { p.becomesAdapter(connectX) }, "udp eth0|rxe0 consumes UDP port 4791|turn RoCE off"},
		"a paravirtual adapter":    {func(p *patient) { p.becomesAdapter("pci:v000015ADd00000820sv0") }, ""},
		"an adapter with RoCE v1":  {func(p *patient) { p.becomesAdapter(connectX); p.tree[port+"gid_attrs/types/1"] = "IB/RoCE v1" }, ""},
		"the kernel's rxe":         {func(p *patient) { p.holdsPort(anyAddr, "0"); p.tree["module/rdma_rxe/"] = "" }, "udp 0.0.0.0:4791|the kernel's rdma_rxe|rdma link delete"},
		"another program":          {func(p *patient) { p.holdsPort(anyAddr, "1000") }, "udp 0.0.0.0:4791|a process of|end that process"},
		"another user":             {func(p *patient) { p.holdsPort(ownAddr, "54321"); p.holdsPort(ownAddr, "54321") }, "udp 192.0.2.2:4791|uid 54321|one user"},
		"the same user":            {func(p *patient) { p.holdsPort(ownAddr, "1000") }, ""},
		"another's default device": {func(p *patient) { p.holdsPort("0102037F", "54321") }, ""},
		"a stock buffer":           {func(p *patient) { p.receiveLimit = 212992 }, "buffer net.core.rmem_max|212992 bytes|rmem_max=4194304"},
		"offload": {func(p *patient) { p.segmenting = []string{"veth0", "eth0"}; p.tree["class/net/eth0/device/"] = "" },
			"offload eth0|ICRC|`segment=on` unless a peer then counts ICRC errors, or run `ethtool -K eth0 tx-udp-segmentation off`"},
	} {
		t.Run(name, func(t *testing.T) {
			p := healthy()
			c.spoil(p)
			findings := func(status doctor.Status) []doctor.Finding {
				return slices.DeleteFunc(p.examine(t).Findings, func(f doctor.Finding) bool {
					return f.Status != status || !slices.Contains([]string{"udp", "buffer", "offload"}, f.Check)
				})
			}
			require.Empty(t, findings(doctor.Warn), "where programs get a kernel device")
			notes := fmt.Sprint(findings(doctor.OK))
			p.device = "soft"
			warnings := findings(doctor.Warn)
			if c.want == "" {
				require.Empty(t, warnings)
				return
			}
			want := strings.Split(c.want, "|")
			require.Len(t, warnings, 1)
			require.Equal(t, want[0], warnings[0].Check+" "+warnings[0].Subject)
			require.Contains(t, warnings[0].Message, want[1])
			require.Contains(t, warnings[0].Remedy, want[2])
			require.Contains(t, notes, warnings[0].Remedy)
		})
	}
}

func TestTextKeepsNamesFromSteeringTheTerminal(t *testing.T) {
	p := healthy()
	p.tree[port+"state"], p.tree[port+"gid_attrs/ndevs/0"] = "1: DOWN", "eth\x1b[2J"
	var out strings.Builder
	require.NoError(t, p.examine(t).WriteText(&out))
	require.Contains(t, out.String(), "fail  port     rxe0 port 1: is DOWN")
	require.Contains(t, out.String(), "failures: 1, warnings: 0")
	require.NotContains(t, out.String(), "\x1b")
}
