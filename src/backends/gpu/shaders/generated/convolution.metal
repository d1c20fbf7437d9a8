#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S1 = numbers_0 != nullptr;
    float device* _S2;
    if(_S1)
    {
        _S2 = numbers_0 + index_0;
    }
    else
    {
        _S2 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S2;
    float _S3;
    if(_S1)
    {
        _S3 = number_0;
    }
    else
    {
        _S3 = absent_0;
    }
    return _S3;
}
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_0)
{
    return rows_0->data_0 + long(row_0) * rows_0->stride_0;
}
float gate_of_0(const Rows_0 thread* gate_0, int row_1, int channel_0)
{
    float _S4;
    if((gate_0->data_0) != nullptr)
    {
        float device* _S5 = row_of_0(gate_0, row_1);
        _S4 = *(_S5 + channel_0);
    }
    else
    {
        _S4 = 1.0f;
    }
    return _S4;
}
float sigmoid_0(float x_0)
{
    float _S6;
    if(x_0 < -80.0f)
    {
        _S6 = -80.0f;
    }
    else
    {
        _S6 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S6));
}
float silu_0(float x_1)
{
    return x_1 * sigmoid_0(x_1);
}
float soft_cap_0(float x_2, float limit_0)
{
    return limit_0 * (2.0f * sigmoid_0(2.0f * x_2 / limit_0) - 1.0f);
}
float normal_share_below_0(float x_3)
{
    float t_0 = 1.0f / (1.0f + 0.23164187371730804f * abs(x_3));
    float tail_0 = 0.5f * (t_0 * (0.25482958555221558f + t_0 * (-0.2844967246055603f + t_0 * (1.42141377925872803f + t_0 * (-1.45315206050872803f + t_0 * 1.06140542030334473f))))) * exp(-0.5f * x_3 * x_3);
    float _S7;
    if(x_3 < 0.0f)
    {
        _S7 = tail_0;
    }
    else
    {
        _S7 = 1.0f - tail_0;
    }
    return _S7;
}
float softplus_0(float x_4)
{
    float _S8;
    if(x_4 > 20.0f)
    {
        _S8 = x_4;
    }
    else
    {
        if(x_4 < -8.0f)
        {
            _S8 = exp(x_4);
        }
        else
        {
            _S8 = log(1.0f + exp(x_4));
        }
    }
    return _S8;
}
float at_most_0(float x_5, float limit_1)
{
    float _S9;
    if(x_5 > limit_1)
    {
        _S9 = limit_1;
    }
    else
    {
        _S9 = x_5;
    }
    return _S9;
}
float clamped_0(float x_6, float limit_2)
{
    return - at_most_0(- at_most_0(x_6, limit_2), limit_2);
}
struct ActivationArgs_0
{
    int kind_0;
    float limit_3;
};
float activate_0(float x_7, const ActivationArgs_0 thread* activation_0)
{
    float _S10 = activation_0->limit_3;
    switch(activation_0->kind_0)
    {
    case int(1):
        {
            return silu_0(x_7);
        }
    case int(2):
        {
            return x_7 * sigmoid_0(x_7 * (x_7 * x_7 * 0.07135481387376785f + 1.59576916694641113f));
        }
    case int(3):
        {
            return sigmoid_0(x_7);
        }
    case int(4):
        {
            return soft_cap_0(x_7, _S10);
        }
    case int(5):
        {
            return soft_cap_0(x_7, _S10) * sigmoid_0(x_7);
        }
    case int(6):
        {
            return x_7 * normal_share_below_0(x_7);
        }
    case int(7):
        {
            float _S11;
            if(x_7 < 0.0f)
            {
                _S11 = 0.0f;
            }
            else
            {
                _S11 = x_7 * x_7;
            }
            return _S11;
        }
    case int(8):
        {
            return softplus_0(x_7);
        }
    case int(9):
        {
            return clamped_0(x_7, _S10);
        }
    case int(10):
        {
            return silu_0(at_most_0(x_7, _S10));
        }
    case int(11):
        {
            float _S12 = at_most_0(x_7, _S10);
            return _S12 * sigmoid_0(1.70200002193450928f * _S12);
        }
    case int(12):
        {
            return clamped_0(x_7, _S10) + 1.0f;
        }
    default:
        {
            return x_7;
        }
    }
}
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_2;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Inputs_0
{
    ulong data_1;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_0;
};
struct Output_0
{
    Rows_0 rows_2;
    Inputs_0 inputs_0;
};
struct CausalConv1dArgs_0
{
    Batch_0 device* batch_0;
    long state_offset_0;
    int channels_0;
    int block_channels_0;
    int taps_0;
    float device* weights_0;
    float device* bias_0;
    ActivationArgs_0 activation_1;
    Rows_0 in_0;
    Rows_0 in_gate_0;
    Rows_0 out_gate_0;
    Output_0 out_0;
};
void save_0(CausalConv1dArgs_0 device* args_0, ulong slot_2, int channel_1, const array<float, int(16)> thread* inputs_1)
{
    int age_0 = int(0);
    for(;;)
    {
        if(age_0 < int(16))
        {
        }
        else
        {
            break;
        }
        if(age_0 < (args_0->taps_0 - int(1)))
        {
            *((float device*)(slot_2 + ulong(args_0->state_offset_0)) + (age_0 * args_0->channels_0 + channel_1)) = (*inputs_1)[age_0];
        }
        age_0 = age_0 + int(1);
    }
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    float sum_0;
    thread KernelContext_0 kernelContext_1;
    (&kernelContext_1)->constants_0 = constants_1;
    int3 block_1 = int3(block_0);
    CausalConv1dArgs_0 device* args_1 = (CausalConv1dArgs_0 device*)constants_1->arguments_0;
    int channel_2 = block_1.y * int(64) + ((sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 64U + sv_groupthreadid_0[int(0)]);
    int _S13 = block_1.x;
    bool _S14;
    if(_S13 >= ((&args_1->batch_0->spans_0)->count_0))
    {
        _S14 = true;
    }
    else
    {
        _S14 = channel_2 >= (args_1->channels_0);
    }
    if(_S14)
    {
        return;
    }
    SpanInfo_0 device* _S15 = (&args_1->batch_0->spans_0)->at_0 + _S13;
    SpanInfo_0 span_0 = *_S15;
    int _S16 = args_1->taps_0;
    float device* _S17 = (float device*)((*_S15).slot_1 + ulong(args_1->state_offset_0));
    thread array<float, int(16)> inputs_2;
    thread array<float, int(16)> weights_1;
    int age_1 = int(0);
    for(;;)
    {
        if(age_1 < int(16))
        {
        }
        else
        {
            break;
        }
        int _S18 = _S16 - int(1);
        if(age_1 < _S18)
        {
            _S14 = (span_0.position_1) > int(0);
        }
        else
        {
            _S14 = false;
        }
        if(_S14)
        {
            sum_0 = *(_S17 + (age_1 * args_1->channels_0 + channel_2));
        }
        else
        {
            sum_0 = 0.0f;
        }
        inputs_2[age_1] = sum_0;
        float _S19;
        if(age_1 < _S16)
        {
            _S19 = *(args_1->weights_0 + ((_S18 - age_1) * args_1->channels_0 + channel_2));
        }
        else
        {
            _S19 = 0.0f;
        }
        weights_1[age_1] = _S19;
        age_1 = age_1 + int(1);
    }
    int t_1 = int(0);
    int snapshot_0 = int(0);
    for(;;)
    {
        if(t_1 < (span_0.tokens_1))
        {
        }
        else
        {
            break;
        }
        int row_3 = span_0.first_row_0 + t_1;
        age_1 = int(15);
        for(;;)
        {
            if(age_1 > int(0))
            {
            }
            else
            {
                break;
            }
            int _S20 = age_1 - int(1);
            inputs_2[age_1] = inputs_2[_S20];
            age_1 = _S20;
        }
        thread Rows_0 _S21 = args_1->in_0;
        float device* _S22 = row_of_0(&_S21, row_3);
        float _S23 = *(_S22 + channel_2);
        thread Rows_0 _S24 = args_1->in_gate_0;
        float _S25 = gate_of_0(&_S24, row_3, channel_2);
        inputs_2[int(0)] = _S23 * _S25;
        float _S26 = or_else_0(args_1->bias_0, channel_2, 0.0f, &kernelContext_1);
        sum_0 = _S26;
        int age_2 = int(0);
        for(;;)
        {
            if(age_2 < int(16))
            {
            }
            else
            {
                break;
            }
            if(age_2 < _S16)
            {
                sum_0 = fma(weights_1[age_2], inputs_2[age_2], sum_0);
            }
            age_2 = age_2 + int(1);
        }
        thread Rows_0 _S27 = (&args_1->out_0)->rows_2;
        float device* _S28 = row_of_0(&_S27, row_3);
        float device* _S29 = _S28 + channel_2;
        thread ActivationArgs_0 _S30 = args_1->activation_1;
        float _S31 = activate_0(sum_0, &_S30);
        thread Rows_0 _S32 = args_1->out_gate_0;
        float _S33 = gate_of_0(&_S32, row_3, channel_2);
        *_S29 = _S31 * _S33;
        for(;;)
        {
            if(snapshot_0 < (span_0.snapshot_count_0))
            {
                _S14 = ((span_0.snapshots_0 + snapshot_0)->tokens_0) == (t_1 + int(1));
            }
            else
            {
                _S14 = false;
            }
            if(_S14)
            {
            }
            else
            {
                break;
            }
            ulong _S34 = (span_0.snapshots_0 + snapshot_0)->slot_0;
            thread array<float, int(16)> _S35 = inputs_2;
            save_0(args_1, _S34, channel_2, &_S35);
            snapshot_0 = snapshot_0 + int(1);
        }
        t_1 = t_1 + int(1);
    }
    thread array<float, int(16)> _S36 = inputs_2;
    save_0(args_1, span_0.slot_1, channel_2, &_S36);
    return;
}
