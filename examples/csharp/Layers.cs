// Layers as TorchSharp makes them: managed objects over libtorch's tensors, through P/Invoke.
using System.Runtime.InteropServices;

/// <summary>A libtorch tensor in bfloat16.</summary>
sealed class Tensor(IntPtr handle) : IDisposable
{
    public IntPtr Handle { get; private set; } = Native.Check(handle);

    public unsafe Span<ushort> Elements =>
        new((void*)Native.layers_data(Handle), checked((int)Native.layers_elements(Handle)));

    public void Dispose()
    {
        Native.layers_dispose(Handle);
        Handle = IntPtr.Zero;
    }
}

abstract class Layer(long rows, long columns)
{
    public Tensor Weight { get; } = new(Native.layers_parameter(rows, columns));
}

sealed class Linear : Layer
{
    public Linear(long inputs, long outputs) : base(outputs, inputs)
    {
        // Kaiming's initialisation with a slope of the square root of 5, as in torch::nn::Linear.
        var bound = Math.Sqrt(3) * (Math.Sqrt(2.0 / (1 + 5)) / Math.Sqrt(inputs));
        Native.Check(Native.layers_uniform(Weight.Handle, -bound, bound));
    }

    public Tensor Forward(Tensor input) => new(Native.layers_linear(Weight.Handle, input.Handle));
}

sealed class Embedding : Layer
{
    public Embedding(long tokens, long width) : base(tokens, width) =>
        Native.Check(Native.layers_normal(Weight.Handle, 0, 1));

    public Tensor Forward(long token) => new(Native.layers_embedding(Weight.Handle, token));
}

sealed class Norm : Layer
{
    public Norm(long width) : base(1, width) => Native.Check(Native.layers_fill(Weight.Handle, 1));
}

/// <summary>The functions of native/layers.cpp. The first call loads it, and libtorch.</summary>
static class Native
{
    const string Library = "layers";

    [DllImport(Library)] public static extern void layers_seed(ulong seed);
    [DllImport(Library)] public static extern IntPtr layers_parameter(long rows, long columns);
    [DllImport(Library)] public static extern IntPtr layers_fill(IntPtr tensor, double value);
    [DllImport(Library)]
    public static extern IntPtr layers_uniform(IntPtr tensor, double from, double to);
    [DllImport(Library)]
    public static extern IntPtr layers_normal(IntPtr tensor, double mean, double deviation);
    [DllImport(Library)] public static extern IntPtr layers_embedding(IntPtr weight, long token);
    [DllImport(Library)] public static extern IntPtr layers_linear(IntPtr weight, IntPtr input);
    [DllImport(Library)] public static extern IntPtr layers_data(IntPtr tensor);
    [DllImport(Library)] public static extern long layers_elements(IntPtr tensor);
    [DllImport(Library)] public static extern void layers_dispose(IntPtr tensor);
    [DllImport(Library)] static extern IntPtr layers_last_error();

    public static IntPtr Check(IntPtr result) =>
        result != IntPtr.Zero
            ? result
            : throw new ExternalException(Marshal.PtrToStringUTF8(layers_last_error()));
}
