//! Writing an ONNX model. The messages are those of `onnx.proto`, with only the fields that are used here.

use prost::Message;

const IR_VERSION: i64 = 9;
const OPERATOR_SET: i64 = 20;
const FLOAT: i32 = 1;
const INT64: i32 = 7;

/// A graph under construction. Values are known by their names.
#[derive(Message)]
pub(super) struct Graph {
    #[prost(message, repeated, tag = 1)]
    nodes: Vec<Node>,
    #[prost(message, repeated, tag = 5)]
    constants: Vec<Tensor>,
    #[prost(message, repeated, tag = 11)]
    inputs: Vec<Port>,
    #[prost(message, repeated, tag = 12)]
    outputs: Vec<Port>,
}

/// The value of an operator's attribute.
#[derive(Clone, Copy)]
pub(super) enum Setting<'a> {
    Float(f32),
    Integer(i64),
    Text(&'a str),
    Integers(&'a [i64]),
}

impl Graph {
    /// Adds an input of floats.
    pub fn input(&mut self) -> String {
        let name = format!("input {}", self.inputs.len());
        self.inputs.push(port(&name));
        name
    }

    /// Adds a constant of little-endian floats.
    pub fn floats(&mut self, shape: &[i64], bytes: &[u8]) -> String {
        self.constant(FLOAT, shape, bytes.into())
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        self.constant(INT64, &[values.len() as i64], values.iter().flat_map(|it| it.to_le_bytes()).collect())
    }

    /// Adds an operator, and returns its result. An empty name leaves an input out.
    pub fn apply(&mut self, operator: &str, inputs: &[&str], settings: &[(&str, Setting)]) -> String {
        let result = format!("{operator} {}", self.nodes.len());
        self.nodes.push(Node {
            inputs: inputs.iter().map(|&name| name.into()).collect(),
            output: result.clone(),
            operator: operator.into(),
            attributes: settings.iter().map(|&(name, setting)| attribute(name, setting)).collect(),
        });
        result
    }

    /// The bytes of a model that gives this value.
    pub fn into_model(mut self, output: &str) -> Vec<u8> {
        self.outputs.push(port(output));
        let operators = Some(OperatorSet { version: OPERATOR_SET });
        Model { ir_version: IR_VERSION, graph: Some(self), operators }.encode_to_vec()
    }

    fn constant(&mut self, element: i32, shape: &[i64], bytes: Vec<u8>) -> String {
        let name = format!("constant {}", self.constants.len());
        self.constants.push(Tensor { shape: shape.into(), element, name: name.clone(), bytes });
        name
    }
}

fn port(name: &str) -> Port {
    Port { name: name.into(), kind: Some(Type { tensor: Some(TensorType { element: FLOAT }) }) }
}

fn attribute(name: &str, setting: Setting) -> Attribute {
    let named = Attribute { name: name.into(), ..Attribute::default() };
    match setting {
        Setting::Float(value) => Attribute { kind: 1, float: Some(value), ..named },
        Setting::Integer(value) => Attribute { kind: 2, integer: Some(value), ..named },
        Setting::Text(value) => Attribute { kind: 3, text: Some(value.into()), ..named },
        Setting::Integers(values) => Attribute { kind: 7, integers: values.into(), ..named },
    }
}

#[derive(Message)]
struct Model {
    #[prost(int64, tag = 1)]
    ir_version: i64,
    #[prost(message, optional, tag = 7)]
    graph: Option<Graph>,
    #[prost(message, optional, tag = 8)]
    operators: Option<OperatorSet>,
}

#[derive(Message)]
struct OperatorSet {
    #[prost(int64, tag = 2)]
    version: i64,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = 1)]
    inputs: Vec<String>,
    #[prost(string, tag = 2)]
    output: String,
    #[prost(string, tag = 4)]
    operator: String,
    #[prost(message, repeated, tag = 5)]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(float, optional, tag = 2)]
    float: Option<f32>,
    #[prost(int64, optional, tag = 3)]
    integer: Option<i64>,
    #[prost(string, optional, tag = 4)]
    text: Option<String>,
    #[prost(int64, repeated, tag = 8)]
    integers: Vec<i64>,
    #[prost(int32, tag = 20)]
    kind: i32,
}

#[derive(Message)]
struct Tensor {
    #[prost(int64, repeated, tag = 1)]
    shape: Vec<i64>,
    #[prost(int32, tag = 2)]
    element: i32,
    #[prost(string, tag = 8)]
    name: String,
    #[prost(bytes = "vec", tag = 9)]
    bytes: Vec<u8>,
}

#[derive(Message)]
struct Port {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, optional, tag = 2)]
    kind: Option<Type>,
}

#[derive(Message)]
struct Type {
    #[prost(message, optional, tag = 1)]
    tensor: Option<TensorType>,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = 1)]
    element: i32,
}
