//! The few packets that we use, in both versions of the protocol.

use bytes::BytesMut;
use rumqttc::mqttbytes::{QoS, v4};
use rumqttc::v5::mqttbytes::{QoS as QoS5, v5};

use crate::{
    Broker, Error, Message, ORIGIN, Outgoing, Packet, Result, Secret, WINDOW, bounded, parse_origin,
    spell_origin,
};

/// The reason codes that are about a message or its topic, and not about the state of the broker.
const REFUSALS: [(u8, &str); 5] = [
    (0x83, "the broker does not accept it"),
    (0x87, "not authorized"),
    (0x90, "the topic is not valid"),
    (0x95, "it is too large"),
    (0x99, "the payload is not valid"),
];

/// Version 5 lets us ask for a wide window, where Mosquitto gives an older client 20 messages.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V5,
    V311,
}

pub(super) enum Request<'a> {
    Connect { broker: &'a Broker, client: &'a str, keep_alive: u16, is_durable: bool },
    Subscribe(&'a str),
    Publish(&'a Outgoing, u16),
    Acknowledge(u16),
    Ping,
    Disconnect,
}

pub(super) enum Incoming {
    /// With the broker's own limits, if it states them.
    Connected {
        has_session: bool,
        window: Option<u16>,
        keep_alive: Option<u16>,
        max_packet: Option<u32>,
    },
    WrongVersion,
    Subscribed {
        is_reliable: bool,
    },
    Publish(Message),
    Acknowledged {
        id: u16,
        failure: Option<Error>,
    },
    Other,
}

impl Version {
    pub fn write(self, request: Request, bytes: &mut BytesMut) -> Result<()> {
        match self {
            Self::V5 => encode_v5(request).write(bytes, None).map(drop).map_err(Error::of),
            Self::V311 => encode_v311(request).write(bytes, usize::MAX).map(drop).map_err(Error::of),
        }
    }

    pub fn read(self, mut frame: BytesMut) -> Result<Incoming> {
        match (self, &frame[..]) {
            // An older broker turns version 5 down in its own words.
            (Self::V5, [0x20, 2, _, 1] | [0x20, _, _, 0x84, ..]) => Ok(Incoming::WrongVersion),
            // The codec stumbles over the short forms of a farewell.
            (_, [0xE0, _, 0x8E, ..]) => Err(Error::of("another client has connected under the same name")),
            (_, &[0xE0, _, code, ..]) => Err(failure("the broker has disconnected us", code)),
            // It does not know every code that brokers put in an acknowledgement, either.
            (Self::V5, &[0x40, ..]) if let Some((id, code @ 0x80..)) = reason_of(&frame) => {
                Ok(Incoming::Acknowledged { id, failure: Some(failure("the broker has not taken it", code)) })
            }
            (Self::V5, [0x20, 2, ..]) | (Self::V311, _) => {
                decode_v311(v4::Packet::read(&mut frame, usize::MAX).map_err(garbled)?)
            }
            (Self::V5, _) => decode_v5(v5::Packet::read(&mut frame, None).map_err(garbled)?),
        }
    }
}

fn garbled(error: impl std::fmt::Display) -> Error {
    Error::of(format!("the answer is not MQTT ({error})"))
}

/// The packet identifier and the reason code of an acknowledgement that has one.
fn reason_of(frame: &[u8]) -> Option<(u16, u8)> {
    let length_bytes = frame[1..].iter().position(|digit| digit & 0x80 == 0)? + 1;
    let &[high, low, code] = frame.get(1 + length_bytes..)?.first_chunk()?;
    Some((u16::from_be_bytes([high, low]), code))
}

fn failure(what: &str, code: u8) -> Error {
    match REFUSALS.iter().find(|(refusal, _)| *refusal == code) {
        Some((_, reason)) => Error::refusal_if(true, format!("{what}: {reason}")),
        None => Error::of(format!("{what}, with code {code}")),
    }
}

fn refused(what: &str, code: impl std::fmt::Debug) -> Result<Incoming> {
    Err(Error::of(format!("the broker refuses the {what}: {code:?}")))
}

fn login(broker: &Broker) -> Option<(&str, &str)> {
    let [username, password] = [&broker.username, &broker.password].map(|it| it.as_ref().map(Secret::reveal));
    username.or(password).map(|_| (username.unwrap_or_default(), password.unwrap_or_default()))
}

fn encode_v5(request: Request) -> v5::Packet {
    match request {
        Request::Connect { broker, client, keep_alive, is_durable } => {
            let properties = Some(v5::ConnectProperties {
                session_expiry_interval: is_durable.then_some(u32::MAX),
                receive_maximum: Some(WINDOW),
                ..v5::ConnectProperties::new()
            });
            let connect =
                v5::Connect { keep_alive, client_id: client.into(), clean_start: !is_durable, properties };
            v5::Packet::Connect(connect, None, login(broker).map(|(name, word)| v5::Login::new(name, word)))
        }
        Request::Subscribe(filter) => {
            let filter = v5::Filter {
                retain_forward_rule: v5::RetainForwardRule::OnNewSubscribe,
                ..v5::Filter::new(filter, QoS5::AtLeastOnce)
            };
            v5::Packet::Subscribe(v5::Subscribe { pkid: 1, ..v5::Subscribe::new(filter, None) })
        }
        Request::Publish(message, pkid) => {
            let properties = message.origin.map(|origin| v5::PublishProperties {
                user_properties: vec![(ORIGIN.into(), spell_origin(origin))],
                ..v5::PublishProperties::default()
            });
            let packet =
                v5::Publish::new(&message.topic, QoS5::AtLeastOnce, message.payload.clone(), properties);
            v5::Packet::Publish(v5::Publish { pkid, retain: message.retain, ..packet })
        }
        Request::Acknowledge(id) => v5::Packet::PubAck(v5::PubAck::new(id, None)),
        Request::Ping => v5::Packet::PingReq(v5::PingReq),
        Request::Disconnect => {
            v5::Packet::Disconnect(v5::Disconnect::new(v5::DisconnectReasonCode::NormalDisconnection))
        }
    }
}

fn encode_v311(request: Request) -> v4::Packet {
    match request {
        Request::Connect { broker, client, keep_alive, is_durable } => v4::Packet::Connect(v4::Connect {
            keep_alive,
            clean_session: !is_durable,
            login: login(broker).map(|(name, word)| v4::Login::new(name, word)),
            ..v4::Connect::new(client)
        }),
        Request::Subscribe(filter) => {
            v4::Packet::Subscribe(v4::Subscribe { pkid: 1, ..v4::Subscribe::new(filter, QoS::AtLeastOnce) })
        }
        Request::Publish(message, pkid) => {
            let packet = v4::Publish::new(&message.topic, QoS::AtLeastOnce, message.payload.clone());
            v4::Packet::Publish(v4::Publish { pkid, retain: message.retain, ..packet })
        }
        Request::Acknowledge(id) => v4::Packet::PubAck(v4::PubAck::new(id)),
        Request::Ping => v4::Packet::PingReq,
        Request::Disconnect => v4::Packet::Disconnect,
    }
}

fn decode_v5(packet: v5::Packet) -> Result<Incoming> {
    Ok(match packet {
        v5::Packet::ConnAck(v5::ConnAck {
            code: v5::ConnectReturnCode::Success,
            session_present,
            properties,
        }) => {
            let limits = properties.as_ref();
            Incoming::Connected {
                has_session: session_present,
                window: limits.and_then(|it| it.receive_max).or(Some(u16::MAX)),
                keep_alive: limits.and_then(|it| it.server_keep_alive),
                max_packet: limits.and_then(|it| it.max_packet_size),
            }
        }
        v5::Packet::ConnAck(answer) => return refused("connection", answer.code),
        v5::Packet::SubAck(answer) => match answer.return_codes[..] {
            [v5::SubscribeReasonCode::Success(qos)] => {
                Incoming::Subscribed { is_reliable: qos != QoS5::AtMostOnce }
            }
            _ => return refused("subscription", answer.return_codes),
        },
        v5::Packet::Publish(it) => {
            let mut properties = it.properties.iter().flat_map(|properties| &properties.user_properties);
            let origin = properties.find(|(name, _)| name == ORIGIN);
            Incoming::Publish(Message {
                topic: String::from_utf8_lossy(&it.topic).into(),
                payload: bounded(&it.payload),
                is_retained: it.retain,
                packet: Some(Packet { id: it.pkid, is_duplicate: it.dup }),
                origin: origin.and_then(|(_, origin)| parse_origin(origin.as_bytes())),
                ..Message::default()
            })
        }
        v5::Packet::PubAck(answer) => Incoming::Acknowledged { id: answer.pkid, failure: None },
        _ => Incoming::Other,
    })
}

fn decode_v311(packet: v4::Packet) -> Result<Incoming> {
    Ok(match packet {
        v4::Packet::ConnAck(v4::ConnAck { code: v4::ConnectReturnCode::Success, session_present }) => {
            Incoming::Connected {
                has_session: session_present,
                window: None,
                keep_alive: None,
                max_packet: None,
            }
        }
        v4::Packet::ConnAck(answer) => return refused("connection", answer.code),
        v4::Packet::SubAck(answer) => match answer.return_codes[..] {
            [v4::SubscribeReasonCode::Success(qos)] => {
                Incoming::Subscribed { is_reliable: qos != QoS::AtMostOnce }
            }
            _ => return refused("subscription", answer.return_codes),
        },
        v4::Packet::Publish(it) => Incoming::Publish(Message {
            topic: it.topic,
            payload: bounded(&it.payload),
            is_retained: it.retain,
            packet: Some(Packet { id: it.pkid, is_duplicate: it.dup }),
            ..Message::default()
        }),
        v4::Packet::PubAck(answer) => Incoming::Acknowledged { id: answer.pkid, failure: None },
        _ => Incoming::Other,
    })
}
