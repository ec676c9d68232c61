package fabric

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena/verbena/mad"
)

// records asks the subnet manager for node records.
func (c *Client) records(ctx context.Context, local mad.PortAttr, like mad.NodeRecord, mask uint64) ([]mad.NodeRecord, error) {
	sa, err := c.agent(mad.ClassSubnetAdmin)
	if err != nil {
		return nil, err
	}
	return mad.GetTable(ctx, sa, mad.ToSM(local), like, mask)
}

// recordsOf returns the records of a port GUID or a node GUID.
func (c *Client) recordsOf(ctx context.Context, local mad.PortAttr, guid mad.GUID) ([]mad.NodeRecord, error) {
	like := mad.NodeRecord{Info: mad.NodeInfo{NodeGUID: guid, PortGUID: guid}}
	records, err := c.records(ctx, local, like, mad.NodeRecordPortGUID)
	if len(records) > 0 || errors.Is(err, mad.ErrTimeout) {
		return records, err
	}
	return c.records(ctx, local, like, mad.NodeRecordNodeGUID)
}

// selectByRecord is SelectPorts for a local port that requires a GRH. That has no subnet
// management, and must know the GID of whom it asks. The subnet manager tells both.
func (c *Client) selectByRecord(ctx context.Context, r *CounterReport, local mad.PortAttr, sel Selector, names NameMap) error {
	record, err := c.recordOf(ctx, local, sel)
	if err != nil {
		return err
	}
	info := record.Info
	node := &Node{GUID: info.NodeGUID, Type: nodeKinds[info.Type], Description: string(record.Description), Name: names[info.NodeGUID]}
	switch {
	case sel.Port != nil && (*sel.Port > info.NumPorts || node.Type != Switch && *sel.Port == 0):
		return fmt.Errorf("%w: node %v has no port %d", mad.ErrNoPort, info.NodeGUID, *sel.Port)
	case sel.Port != nil:
		r.add(node, *sel.Port, record.LID)
	case node.Type != Switch:
		r.add(node, info.LocalPort, record.LID)
	default:
		for i := range info.NumPorts {
			r.add(node, i+1, record.LID)
		}
	}
	for _, p := range r.Ports {
		p.GID = local.GID // for the subnet's prefix
		binary.BigEndian.PutUint64(p.GID[8:], uint64(info.PortGUID))
		p.target.GID = p.GID
	}
	return nil
}

func (c *Client) recordOf(ctx context.Context, local mad.PortAttr, sel Selector) (mad.NodeRecord, error) {
	var records []mad.NodeRecord
	var err error
	switch {
	case sel.Route != nil:
		return mad.NodeRecord{}, errors.New("the local port requires a GRH, so it has no directed routes; give a LID or a GUID")
	case sel.LID != 0:
		records, err = c.records(ctx, local, mad.NodeRecord{LID: sel.LID}, mad.NodeRecordLID)
	case sel.GUID != 0:
		records, err = c.recordsOf(ctx, local, sel.GUID)
	default: // a virtual port need not have a record
		own := mad.NodeInfo{Type: mad.NodeCA, NodeGUID: local.GUID, PortGUID: local.GUID, LocalPort: local.Number, NumPorts: local.Number}
		return mad.NodeRecord{LID: local.LID, Info: own}, nil
	}
	switch {
	case err != nil:
		return mad.NodeRecord{}, fmt.Errorf("ask the subnet manager for the port's GID: %w", err)
	case len(records) == 0:
		return mad.NodeRecord{}, errors.New("the subnet manager knows no such port")
	}
	// Each port of an adapter has its own record and address.
	for _, record := range records {
		if sel.Port != nil && record.Info.LocalPort == *sel.Port {
			return record, nil
		}
	}
	return records[0], nil
}
