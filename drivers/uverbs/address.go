package uverbs

import (
	"github.com/verbena/verbena/iface"
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// AH is an address handle. A driver that keeps the whole address in its own
// requests need not call Create.
type AH struct {
	Object
	PD   *PD
	Attr driver.AHAttr
	// LinkLayer is that of the port in Attr.
	LinkLayer driver.LinkLayer
}

// Create makes the kernel's address handle.
func (ah *AH) Create(u UData) error {
	d := toDest(&ah.Attr)
	cmd := abi.CreateAH{PDHandle: ah.PD.Handle, Attr: abi.AHAttr{
		GRH:  abi.GlobalRoute{DGID: d.DGID, FlowLabel: d.FlowLabel, SGIDIndex: d.SGIDIndex, HopLimit: d.HopLimit, TrafficClass: d.TrafficClass},
		DLID: d.DLID, SL: d.SL, SrcPathBits: d.SrcPathBits, StaticRate: d.StaticRate, IsGlobal: d.IsGlobal, PortNum: d.PortNum,
	}}
	var resp abi.CreateAHResp
	if err := ah.Context.command(abi.CmdCreateAH, Bytes(&cmd), Bytes(&resp), u); err != nil {
		return core.PathError(err, &ah.Attr)
	}
	ah.created(resp.AHHandle, abi.CmdDestroyAH, Bytes(&abi.DestroyAH{AHHandle: resp.AHHandle}), nil)
	return nil
}

func (pd *PD) createAH(attr driver.AHAttr) (driver.Handle, error) {
	if pd.Context.Gone() {
		return nil, iface.ErrRemoved
	}
	if err := pd.Context.limits.CheckPath(&attr); err != nil {
		return nil, err
	}
	ah := &AH{Object: Object{Context: pd.Context}, PD: pd, Attr: attr, LinkLayer: pd.Context.limits.Ports[attr.Port-1].LinkLayer}
	if err := runHook(pd.Context.hooks.CreateAH, ah); err != nil {
		return nil, ah.abandon(err)
	}
	return ah, nil
}

func toDest(path *driver.AHAttr) abi.QPDest {
	d := abi.QPDest{DLID: path.LID, SL: path.ServiceLevel, SrcPathBits: path.PathBits, StaticRate: path.StaticRate, PortNum: path.Port}
	if !path.GID.IsZero() {
		d.IsGlobal = 1
		d.DGID = path.GID
		d.SGIDIndex = uint8(path.GIDIndex)
		d.FlowLabel = path.FlowLabel
		d.HopLimit = path.HopLimit
		d.TrafficClass = path.TrafficClass
	}
	return d
}

func fromDest(d *abi.QPDest) driver.AHAttr {
	path := driver.AHAttr{LID: d.DLID, ServiceLevel: d.SL, PathBits: d.SrcPathBits, StaticRate: d.StaticRate, Port: d.PortNum}
	if d.IsGlobal != 0 {
		path.GID, path.GIDIndex = d.DGID, int(d.SGIDIndex)
		path.FlowLabel = d.FlowLabel
		path.HopLimit = d.HopLimit
		path.TrafficClass = d.TrafficClass
	}
	return path
}

// multicast attaches or detaches: the two commands have the same layout.
func (qp *QP) multicast(cmd abi.Cmd, group driver.GID, lid uint16) error {
	if err := core.CheckMulticast(qp.Config.Type, group); err != nil {
		return err
	}
	return qp.Context.command(cmd, Bytes(&abi.AttachMcast{GID: group, QPHandle: qp.Handle, MLID: lid}), nil, UData{})
}
