//! DINOv2-small, of Oquab et al.: a vision transformer that is put together here from its publisher's weights.

use safetensors::SafeTensors;

use super::Answer;
use super::description::{Description, Output};
use super::embedding::OnnxEmbedder;
use super::graph::Graph;
use super::graph::Setting::{Float, Integer, Integers, Text};

const LAYERS: usize = 12;
const FEATURES: i64 = 384;
const HEADS: i64 = 6;
const PATCH: i64 = 14;
/// It has a position for each of so many patches across, and as many down.
const TRAINED_PATCHES: i64 = 37;
/// Every picture is stretched to so many patches across, and down. The time goes with their number.
const PATCHES: (i64, i64) = (16, 9);

pub(super) fn load(safetensors: &[u8]) -> Answer<OnnxEmbedder> {
    let mut builder = Builder { graph: Graph::default(), weights: SafeTensors::deserialize(safetensors)? };
    let mut tokens = builder.tokens()?;
    for layer in 0..LAYERS {
        tokens = builder.layer(&tokens, &format!("encoder.layer.{layer}"))?;
    }
    let tokens = builder.normalised(&tokens, "layernorm")?;
    let output = builder.reshaped(&tokens, &[1, -1, FEATURES]);
    let description = Description {
        output: Some(Output::Embedding),
        size: [PATCHES.0, PATCHES.1].map(|patches| (patches * PATCH) as u32).into(),
        mean: vec![0.485, 0.456, 0.406],
        std: vec![0.229, 0.224, 0.225],
        patch: Some(PATCH as u32),
        ..Description::default()
    };
    OnnxEmbedder::load(builder.graph.into_model(&output), description)
}

/// Tokens are a matrix with a row for each, and the class token first.
struct Builder<'a> {
    graph: Graph,
    weights: SafeTensors<'a>,
}

impl Builder<'_> {
    fn tokens(&mut self) -> Answer<String> {
        let image = self.graph.input();
        let [weight, bias] = self.weight_and_bias("embeddings.patch_embeddings.projection")?;
        let patches =
            self.graph.apply("Conv", &[&image, &weight, &bias], &[("strides", Integers(&[PATCH; 2]))]);

        let positions = self.weights.tensor("embeddings.position_embeddings")?;
        let (of_class, of_patches) = positions.data().split_at(FEATURES as usize * size_of::<f32>());
        let trained = self.graph.floats(&[1, TRAINED_PATCHES, TRAINED_PATCHES, FEATURES], of_patches);
        let trained = self.transposed(&trained, &[0, 3, 1, 2]);
        let size = self.graph.integers(&[1, FEATURES, PATCHES.1, PATCHES.0]);
        let positions = self.graph.apply("Resize", &[&trained, "", "", &size], &[("mode", Text("cubic"))]);
        let patches = self.graph.apply("Add", &[&patches, &positions], &[]);
        let patches = self.reshaped(&patches, &[FEATURES, -1]);
        let patches = self.transposed(&patches, &[1, 0]);

        let class = self.graph.floats(&[1, FEATURES], self.weights.tensor("embeddings.cls_token")?.data());
        let position = self.graph.floats(&[1, FEATURES], of_class);
        let class = self.graph.apply("Add", &[&class, &position], &[]);
        Ok(self.graph.apply("Concat", &[&class, &patches], &[("axis", Integer(0))]))
    }

    fn layer(&mut self, tokens: &str, name: &str) -> Answer<String> {
        let normal = self.normalised(tokens, &format!("{name}.norm1"))?;
        let attended = self.attention(&normal, &format!("{name}.attention"))?;
        let tokens = self.added(tokens, &attended, &format!("{name}.layer_scale1"))?;

        let normal = self.normalised(&tokens, &format!("{name}.norm2"))?;
        let wide = self.linear(&normal, &format!("{name}.mlp.fc1"))?;
        let wide = self.graph.apply("Gelu", &[&wide], &[]);
        let narrow = self.linear(&wide, &format!("{name}.mlp.fc2"))?;
        self.added(&tokens, &narrow, &format!("{name}.layer_scale2"))
    }

    fn attention(&mut self, tokens: &str, name: &str) -> Answer<String> {
        let mut by_head = |role: &str, order: &[i64]| -> Answer<String> {
            let projected = self.linear(tokens, &format!("{name}.attention.{role}"))?;
            let heads = self.reshaped(&projected, &[-1, HEADS, FEATURES / HEADS]);
            Ok(self.transposed(&heads, order))
        };
        let (queries, keys) = (by_head("query", &[1, 0, 2])?, by_head("key", &[1, 2, 0])?);
        let values = by_head("value", &[1, 0, 2])?;
        let scale = self.graph.floats(&[], &((FEATURES / HEADS) as f32).sqrt().recip().to_le_bytes());
        let scores = self.graph.apply("MatMul", &[&queries, &keys], &[]);
        let scores = self.graph.apply("Mul", &[&scores, &scale], &[]);
        let shares = self.graph.apply("Softmax", &[&scores], &[]);
        let mixed = self.graph.apply("MatMul", &[&shares, &values], &[]);
        let mixed = self.transposed(&mixed, &[1, 0, 2]);
        let mixed = self.reshaped(&mixed, &[-1, FEATURES]);
        self.linear(&mixed, &format!("{name}.output.dense"))
    }

    /// The tokens plus a change, of which each feature has a learnt scale.
    fn added(&mut self, tokens: &str, change: &str, name: &str) -> Answer<String> {
        let scale = self.weight(&format!("{name}.lambda1"))?;
        let scaled = self.graph.apply("Mul", &[change, &scale], &[]);
        Ok(self.graph.apply("Add", &[tokens, &scaled], &[]))
    }

    fn linear(&mut self, tokens: &str, name: &str) -> Answer<String> {
        let [weight, bias] = self.weight_and_bias(name)?;
        Ok(self.graph.apply("Gemm", &[tokens, &weight, &bias], &[("transB", Integer(1))]))
    }

    fn normalised(&mut self, tokens: &str, name: &str) -> Answer<String> {
        let [weight, bias] = self.weight_and_bias(name)?;
        Ok(self.graph.apply("LayerNormalization", &[tokens, &weight, &bias], &[("epsilon", Float(1e-6))]))
    }

    fn reshaped(&mut self, value: &str, shape: &[i64]) -> String {
        let shape = self.graph.integers(shape);
        self.graph.apply("Reshape", &[value, &shape], &[])
    }

    fn transposed(&mut self, value: &str, order: &[i64]) -> String {
        self.graph.apply("Transpose", &[value], &[("perm", Integers(order))])
    }

    fn weight_and_bias(&mut self, name: &str) -> Answer<[String; 2]> {
        Ok([self.weight(&format!("{name}.weight"))?, self.weight(&format!("{name}.bias"))?])
    }

    fn weight(&mut self, name: &str) -> Answer<String> {
        let tensor = self.weights.tensor(name)?;
        let shape = Vec::from_iter(tensor.shape().iter().map(|&length| length as i64));
        Ok(self.graph.floats(&shape, tensor.data()))
    }
}
