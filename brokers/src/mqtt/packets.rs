//! The few packets that we use, in both versions of the protocol.

use bytes::BytesMut;
use rumqttc::mqttbytes::{QoS, v4};
use rumqttc::v5::mqttbytes::{QoS as QoS5, v5};

use crate::{Broker, Error, Message, Outgoing, Result, Secret, WINDOW, bounded};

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
        window: Option<u16>,
        keep_alive: Option<u16>,
    },
    WrongVersion,
    Subscribed {
        is_reliable: bool,
    },
    /// A message at QoS 0 has no identifier.
    Publish {
        message: Message,
        id: Option<u16>,
    },
    Acknowledged {
        id: u16,
        refusal: Option<String>,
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
            (_, [0xE0, _, code, ..]) => {
                Err(Error(format!("the broker has disconnected us, with code {code}")))
            }
            (Self::V5, [0x20, 2, ..]) | (Self::V311, _) => {
                decode_v311(v4::Packet::read(&mut frame, usize::MAX).map_err(garbled)?)
            }
            (Self::V5, _) => decode_v5(v5::Packet::read(&mut frame, None).map_err(garbled)?),
        }
    }
}

fn garbled(error: impl std::fmt::Display) -> Error {
    Error(format!("the answer is not MQTT ({error})"))
}

fn refused(what: &str, code: impl std::fmt::Debug) -> Result<Incoming> {
    Err(Error(format!("the broker refuses the {what}: {code:?}")))
}

fn login(broker: &Broker) -> Option<(&str, &str)> {
    let [username, password] = [&broker.username, &broker.password].map(|it| it.as_ref().map(Secret::reveal));
    username.or(password).map(|_| (username.unwrap_or_default(), password.unwrap_or_default()))
}

fn publish(topic: String, payload: &[u8], id: u16, is_retained: bool) -> Incoming {
    let message = Message { topic, payload: bounded(payload), is_retained, ..Message::default() };
    Incoming::Publish { message, id: (id != 0).then_some(id) }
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
            let packet = v5::Publish::new(&message.topic, QoS5::AtLeastOnce, message.payload.clone(), None);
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
        v5::Packet::ConnAck(v5::ConnAck { code: v5::ConnectReturnCode::Success, properties, .. }) => {
            let (window, keep_alive) =
                properties.map_or((None, None), |it| (it.receive_max, it.server_keep_alive));
            Incoming::Connected { window: window.or(Some(u16::MAX)), keep_alive }
        }
        v5::Packet::ConnAck(answer) => return refused("connection", answer.code),
        v5::Packet::SubAck(answer) => match answer.return_codes[..] {
            [v5::SubscribeReasonCode::Success(qos)] => {
                Incoming::Subscribed { is_reliable: qos != QoS5::AtMostOnce }
            }
            _ => return refused("subscription", answer.return_codes),
        },
        v5::Packet::Publish(it) => {
            publish(String::from_utf8_lossy(&it.topic).into(), &it.payload, it.pkid, it.retain)
        }
        v5::Packet::PubAck(v5::PubAck { pkid, reason, .. }) => {
            let is_taken =
                matches!(reason, v5::PubAckReason::Success | v5::PubAckReason::NoMatchingSubscribers);
            Incoming::Acknowledged { id: pkid, refusal: (!is_taken).then(|| format!("{reason:?}")) }
        }
        _ => Incoming::Other,
    })
}

fn decode_v311(packet: v4::Packet) -> Result<Incoming> {
    Ok(match packet {
        v4::Packet::ConnAck(v4::ConnAck { code: v4::ConnectReturnCode::Success, .. }) => {
            Incoming::Connected { window: None, keep_alive: None }
        }
        v4::Packet::ConnAck(answer) => return refused("connection", answer.code),
        v4::Packet::SubAck(answer) => match answer.return_codes[..] {
            [v4::SubscribeReasonCode::Success(qos)] => {
                Incoming::Subscribed { is_reliable: qos != QoS::AtMostOnce }
            }
            _ => return refused("subscription", answer.return_codes),
        },
        v4::Packet::Publish(it) => publish(it.topic, &it.payload, it.pkid, it.retain),
        v4::Packet::PubAck(answer) => Incoming::Acknowledged { id: answer.pkid, refusal: None },
        _ => Incoming::Other,
    })
}
