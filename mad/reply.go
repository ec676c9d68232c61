package mad

import "fmt"

// Reply answers a request that the agent serves. The data may be what an
// attribute's MarshalBinary gives, or nil.
//
// In subnet administration, device management and the vendor classes 0x30 to
// 0x4f, data that does not fit one datagram goes out in segments (RMPP). Reply
// then returns once the transfer has begun, and its failure is only logged.
func (a *Agent) Reply(request *MAD, status Status, data []byte) error {
	return a.reply(request, status, data, 0)
}

// ReplyTable answers a GetTable request with records, which are of one type.
func (a *Agent) ReplyTable(request *MAD, records []Attribute) error {
	var data []byte
	recordSize := 0
	for i, record := range records {
		b, err := record.MarshalBinary()
		if err != nil {
			return err
		}
		padding := -len(b) & 7
		if i > 0 && len(b)+padding != recordSize {
			return fmt.Errorf("mad: reply: %w: record %d differs in size from the first", ErrInvalid, i)
		}
		recordSize = len(b) + padding
		data = append(append(data, b...), make([]byte, padding)...)
	}
	return a.reply(request, 0, data, recordSize)
}

func (a *Agent) reply(request *MAD, status Status, data []byte, recordSize int) error {
	if request == nil || !request.Method.isAnswered() {
		return fmt.Errorf("mad: reply: %w: the datagram is not a request that has an answer", ErrInvalid)
	}
	answer := *request
	answer.Method, answer.Status, answer.Data, answer.RecordSize = request.Method.response(), status, data, recordSize
	if a.class == ClassSubnetAdmin {
		answer.Key = 0 // an answer never shows the SM_Key
	}
	answer, err := a.complete(&answer)
	if err != nil {
		return a.wrap(&answer, err)
	}
	// A table is always segmented, because only RMPP tells its length.
	_, size := a.class.payload()
	needsRMPP := a.class.hasRMPP() && len(data) > size || a.class == ClassSubnetAdmin && answer.Method == MethodGetTableResp
	// ACKs have the answer's method without its response bit: after a Set, that is Get.
	hearsACKs := a.binding.Methods.Has(uint8(answer.Method))
	switch {
	case needsRMPP && !hearsACKs:
		err = fmt.Errorf("%w: a segmented answer is acknowledged with method %v; add it to WithMethods", ErrInvalid, answer.Method^responseBit)
	case needsRMPP, request.segmented && hearsACKs:
		// The kernel would refuse a plain answer while it still sends the request's last ACK.
		err = a.beginTransfer(answer)
	default:
		err = a.post(&answer)
	}
	return a.wrap(&answer, err)
}
