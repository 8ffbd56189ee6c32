// The names and meanings of a packet's fields, and which of them explain each kind of problem.

/**
 * @typedef {[key: string, name: string, meaning: string | ((value: any, item: Item) => string),
 *   show?: (value: any) => string]} Field
 */

/** @param {number} syndrome @param {Item} packet @returns {string} */
function explainSyndrome(syndrome, packet) {
  const value = syndrome & 31;
  if (packet.chunk_seq)
    return syndrome ? "EFA's code for why the chunk was refused." : "The whole chunk has arrived.";
  if (syndrome < 32)
    return "ACK: this PSN and all before it have arrived. " +
      (value === 31 ? "It gives no credit count." : `Its credit code is ${value}.`);
  if (syndrome < 64)
    return `RNR NAK: no receive is posted. The requester must resend after the wait of timer code ${value}.`;
  return ["Sequence NAK: a later PSN arrived first, so the requester must resend from this one.",
    "NAK: the request is invalid.", "NAK: the R_Key does not allow this access.",
    "NAK: the responder had an error of its own."][syndrome - 96] ?? "A reserved value.";
}

/** @param {number} opcode @param {Item} packet @returns {string} */
function explainOpcode(opcode, packet) {
  const name = packet.name;
  if (name === "CNP") return "Congestion notification: the QP that receives it must slow down.";
  if (name.includes("FIRST")) return "The transport and the operation. This packet begins a message.";
  if (name.includes("MIDDLE")) return "The transport and the operation. More packets of the message follow.";
  if (name.includes("LAST")) return "The transport and the operation. This packet ends a message.";
  return opcode >= 0xc0 ? "A manufacturer's opcode." : "The transport and the operation.";
}

/** @param {number} bits One for each of the capture's points. @returns {string} */
function pointNames(bits) {
  /** @type {{name: string}[]} */
  const points = report.capture.points;
  return points.filter((_, nth) => bits >>> nth & 1).map(({ name }) => name).join(", ");
}

/** @type {[title: string, fields: Field[]][]} */
const HEADERS = [
  ["BTH, the base transport header", [
    ["opcode", "Opcode", explainOpcode, hex],
    ["dest_qpn", "Destination QP", "The receiver's QP. QP 1 is the connection manager.", hex],
    ["psn", "PSN", "Packet sequence number. A response repeats that of its request.", hex],
    ["ack_request", "AckReq", "The sender asks for an ACK of this packet."],
    ["solicited", "Solicited", "Wakes a receiver that waits for solicited events only."],
    ["pad_bytes", "Pad", "Bytes that round the payload up to a multiple of 4."],
    ["pkey", "P_Key", "The partition. RoCE nearly always uses 0xffff.", hex],
    ["migrated", "MigReq", "The state of automatic path migration."],
    ["fecn", "FECN", "InfiniBand's congestion mark. RoCEv2 uses IP's ECN instead."],
    ["becn", "BECN", "Congestion in the other direction. A CNP sets it."],
  ]],
  ["DETH, the datagram header", [
    ["qkey", "Q_Key", "The receiver drops the datagram unless its QP has this Q_Key.", hex],
    ["src_qpn", "Source QP", "Where an answer goes.", hex],
  ]],
  ["Chunk header, of softnic's EFA", [
    ["chunk_seq", "Sequence", "Names the chunk. Its low five bits are the lane."],
    ["fragment", "Fragment", "This packet's place in the chunk, from 0."],
    ["fragments", "Fragments", "The packets of the chunk, which come in any order."],
    ["message_bytes", "Message", "The bytes of the whole message."],
  ]],
  ["FETH, the kind of flush", [
    ["flush_type", "Placement", "1 makes earlier WRITEs visible to all, 2 makes them persistent, and 3 does both."],
    ["flush_level", "Selectivity", "0 covers the range of the RETH, and 1 the whole memory region."],
  ]],
  ["RETH or AtomicETH: the remote memory", [
    ["va", "Address", "In the responder's memory region."],
    ["rkey", "R_Key", "Names that region, and grants the access.", hex],
    ["dma_bytes", "DMA length", "The bytes of the whole operation, not of this packet."],
    ["swap_add", "Swap or add", "The value to store, or to add."],
    ["compare", "Compare", "COMPARE_SWAP stores only if the memory holds this."],
  ]],
  ["AETH, the acknowledgement", [
    ["syndrome", "Syndrome", explainSyndrome, hex],
    ["msn", "MSN", "How many messages the responder has completed."],
    ["original", "Original", "What the memory held before the atomic."],
  ]],
  ["Payload and CRC", [
    ["imm", "Immediate", "Goes to the receiver's completion, and uses up a receive.", hex],
    ["invalidate_rkey", "Invalidate", "The receiver revokes this R_Key.", hex],
    ["payload_bytes", "Payload", "The number of data bytes. The page does not hold the data."],
    ["icrc", "ICRC", "A CRC of every field that no switch or router changes.", hex],
    ["icrc_ok", "ICRC is right", "The receiver drops a packet whose ICRC is wrong."],
  ]],
  ["Addresses", [
    ["src", "Source", "The sender's GID, or its LID if the packet has no GID."],
    ["dst", "Destination", "The receiver's GID, or its LID."],
    ["vlan", "VLAN", "The Ethernet tag's ID."],
  ]],
  ["IP and UDP", [
    ["dscp", "DSCP", "Picks the switch's queue, and so whether PFC protects the packet."],
    ["ecn", "ECN", "With 1 or 2, a switch may mark the packet. 3 means that a congested switch has marked it."],
    ["ttl", "TTL", "Hops left."],
    ["src_port", "Source port", "Only spreads connections over the network's paths."],
  ]],
  ["LRH, InfiniBand's local route header", [
    ["slid", "Source LID", "The sending port's address in the subnet."],
    ["dlid", "Destination LID", "Switches forward by it. From 49152 on, it is a multicast group."],
    ["sl", "Service level", "Each hop maps it to a virtual lane."],
    ["vl", "Virtual lane", "Has its own buffers and credits. Lane 15 is for subnet management."],
    ["lnh", "Next header", "2: a BTH follows. 3: a GRH follows."],
    ["packet_words", "Packet length", "In words of 4 bytes, from the LRH to the ICRC."],
    ["link_version", "Link version", "The version of the link protocol, which is 0."],
    ["vcrc", "VCRC", "A CRC of the whole packet, which each hop computes anew.", hex],
    ["vcrc_ok", "VCRC is right", "If it is wrong, the last link damaged the packet."],
  ]],
  ["GRH, the global route header", [
    ["traffic_class", "Traffic class", "The class of service between subnets."],
    ["flow_label", "Flow label", "Packets with one label keep to one path.", hex],
    ["grh_payload_bytes", "Payload length", "The bytes after the GRH, to the end of the ICRC."],
    ["hop_limit", "Hop limit", "How many routers the packet may still pass."],
  ]],
  ["Capture points", [
    ["file", "File", "The frame number counts in this file."],
    ["points", "Seen at", "The capture points that show this packet.", pointNames],
    ["transit_ns", "Transit", "The time from the first of those points to the last.", duration],
  ]],
];

/** @type {Field[]} */
const CM_FIELDS = [
  ["local_id", "Local ID", "The sender's name for this connection.", hex],
  ["remote_id", "Remote ID", "The receiver's name for it.", hex],
  ["service_id", "Service ID", "With rdma_cm, the port space and then 16 bits of port."],
  ["qpn", "QP", "The sender's QP; in a DREQ, the receiver's.", hex],
  ["starting_psn", "Starting PSN", "Linux expects the peer's requests to start here.", hex],
  ["qkey", "Q_Key", "The Q_Key that datagrams to that QP must carry.", hex],
  ["mtu_code", "Path MTU", "The largest payload of a packet, in bytes.", (code) => String(128 << code)],
  ["initiator_depth", "Initiator depth", "READs and atomics that the sender may have in flight."],
  ["responder_resources", "Responder resources", "READs and atomics that the peer may have in flight."],
  ["ack_timeout", "ACK timeout", "4.096 µs times 2 to this power. In a REP, the ACK delay."],
  ["retry_count", "Retry count", "Resendings before IBV_WC_RETRY_EXC_ERR."],
  ["rnr_retry_count", "RNR retry count", "Tries after an RNR NAK. 7 is for ever."],
  ["srq", "SRQ", "1 if the sender's QP uses a shared receive queue."],
  ["traffic_class", "Traffic class", "IP's TOS byte for this connection."],
  ["reason", "Reason", "Why it was rejected. In a SIDR_REP, 0 is success."],
  ["private_data", "Private data", "The program's own bytes, in hex.", (data) => data || "none"],
];

/**
 * The fields that explain a kind of problem, the best first.
 * @type {Record<string, string[]>}
 */
const KEY_FIELDS = {
  rejected: ["reason"],
  cm_repeat: ["local_id"],
  nak_access: ["syndrome", "psn"],
  nak_invalid_request: ["syndrome", "psn"],
  nak_operational: ["syndrome", "psn"],
  rnr: ["syndrome", "psn"],
  rnr_stuck: ["syndrome", "psn"],
  loss: ["syndrome", "psn"],
  malformed: ["opcode"],
  bad_icrc: ["icrc_ok", "icrc"],
  ecn: ["ecn"],
  incast: ["ecn", "dst"],
  cnp: ["opcode", "dest_qpn"],
  dscp: ["dscp", "ecn"],
  pause: ["dscp", "vlan"],
};

/** @param {Item} problem @returns {string[]} */
function keyFields(problem) {
  if (problem.kind !== "violation") return KEY_FIELDS[problem.kind] ?? ["psn"];
  if (/syndrome/.test(problem.text)) return ["syndrome"];
  if (/align|multiple of/.test(problem.text)) return ["va"];
  return /bytes/.test(problem.text) ? ["payload_bytes", "dma_bytes"] : ["opcode", "psn"];
}
